package sqs_test

import (
	"context"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/sqs"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/testbrokers/awsfront"
)

// broker is the driver alone, with no routes.
func (s *service) broker(url string) driver.Broker {
	b, err := sqs.Driver().Open(driver.Settings{URL: url, Logger: slog.New(slog.NewTextHandler(&s.log, nil))})
	require.NoError(s, err)
	s.Cleanup(func() { assert.NoError(s, b.Close()) })
	return b
}

func (c *cloud) tagsOf(queue string) map[string]string {
	out, err := c.sqs.ListQueueTags(c.Context(), &awssqs.ListQueueTagsInput{QueueUrl: c.queueURL(queue)})
	require.NoError(c, err)
	return out.Tags
}

func TestLockKeepsOthersOutAndLeavesTheOwnersTags(t *testing.T) {
	s := newService(t, "sqs")
	first, second := s.broker(s.url("sqs")), s.broker(s.url("sqs"))
	_, err := first.Lock(t.Context(), s.dlq)
	assert.EqualError(t, err, driver.Missing(`queue "`+s.dlq+`"`).Error())

	tags := map[string]string{"team": "payments"}
	_, err = s.sqs.CreateQueue(t.Context(), &awssqs.CreateQueueInput{QueueName: &s.dlq, Tags: tags})
	require.NoError(t, err)
	var calls atomic.Int32
	s.front.SetHook(func(_ context.Context, call awsfront.Call) (fault awsfront.Fault) {
		if call.Action == "TagQueue" && calls.Add(1) <= 4 {
			fault.Err = awsfront.Throttled
		}
		return fault
	})
	lock, err := first.Lock(t.Context(), s.dlq)
	require.NoError(t, err)

	brief, cancel := context.WithTimeout(t.Context(), 5*time.Second)
	defer cancel()
	_, err = second.Lock(brief, s.dlq)
	require.ErrorIs(t, err, deadletter.ErrBusy)
	require.NoError(t, lock.Err())
	require.NoError(t, lock.Release(t.Context()))

	lock, err = second.Lock(t.Context(), s.dlq)
	require.NoError(t, err)
	require.NoError(t, lock.Release(t.Context()))
	assert.Equal(t, tags, s.tagsOf(s.dlq))
}

func TestOperatorWhoMayNotTagTakesNoLetterFromAnotherPass(t *testing.T) {
	t.Parallel()
	for _, denied := range []string{"TagQueue", "UntagQueue", "ListQueueTags"} {
		t.Run(denied, func(t *testing.T) {
			d := newService(t, "sqs").desk()
			d.stock("", 3)
			d.front.SetHook(func(_ context.Context, call awsfront.Call) (fault awsfront.Fault) {
				if call.Action == denied {
					fault.Err = awsfront.AccessDenied
				}
				return fault
			})
			b := d.broker(d.url("sqs"))
			for range 2 {
				lock, err := b.Lock(t.Context(), d.dlq)
				require.NoError(t, err)
				require.NoError(t, lock.Err())
			}
			assert.Empty(t, d.tagsOf(d.dlq))
			assert.Equal(t, 1, strings.Count(d.log.String(), "cannot lock"))

			first := d.scan()
			require.Len(t, readAll(t, first), 3)
			second := d.service.desk().scan()
			assert.Empty(t, readAll(t, second))
			assert.Contains(t, second.Shortfall(), "another reader")
		})
	}
}

func TestBrokerIsKnownByItsRegionAndAccountAtAnyAddress(t *testing.T) {
	s := newService(t, "sqs")
	s.provision()
	for _, url := range []string{s.url("sqs"), "sns://" + region + "?endpoint=" + s.front.URL} {
		identity, err := s.broker(url).(driver.Identifier).Identify(t.Context(), driver.Route{DeadLetterQueue: s.dlq})
		require.NoError(t, err)
		assert.Equal(t, driver.Identity{ID: "arn:aws:sqs:" + region + ":" + account}, identity)
	}
}
