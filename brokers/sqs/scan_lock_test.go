package sqs_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/testbrokers/awsfront"
)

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
	require.NoError(t, lock.Unlock(t.Context()))

	lock, err = second.Lock(t.Context(), s.dlq)
	require.NoError(t, err)
	require.NoError(t, lock.Unlock(t.Context()))
	assert.Equal(t, tags, s.tagsOf(s.dlq))
}

func TestOperatorWhoMayNotTagTakesNoLetterFromAnotherScan(t *testing.T) {
	t.Parallel()
	for _, denied := range []string{"TagQueue", "UntagQueue", "ListQueueTags"} {
		t.Run(denied, func(t *testing.T) {
			op := newService(t, "sqs").operator()
			op.addLetters("", 3)
			op.front.SetHook(func(_ context.Context, call awsfront.Call) (fault awsfront.Fault) {
				if call.Action == denied {
					fault.Err = awsfront.AccessDenied
				}
				return fault
			})
			b := op.broker(op.url("sqs"))
			for range 2 {
				lock, err := b.Lock(t.Context(), op.dlq)
				require.NoError(t, err)
				require.NoError(t, lock.Err())
			}
			assert.Empty(t, op.tagsOf(op.dlq))
			assert.Equal(t, 1, strings.Count(op.log.String(), "cannot lock"))

			first := op.scanToRemove()
			require.Len(t, readAll(t, first), 3)
			second := op.service.operator().scanToRemove()
			assert.Empty(t, readAll(t, second))
			assert.Contains(t, second.Shortfall(), "another reader")
		})
	}
}
