package sqs_test

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"time"

	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
)

// This is a stored format.
func TestANoteTakesAsManyTagsAsItNeedsAndLeavesNone(t *testing.T) {
	s := newService(t, "sqs")
	owners := map[string]string{"team": "payments"}
	_, err := s.sqs.CreateQueue(t.Context(), &awssqs.CreateQueueInput{QueueName: &s.dlq, Tags: owners})
	require.NoError(t, err)
	controller, route := s.broker(s.url("sqs")).(driver.Controller), driver.Route{Base: "orders-billing", DeadLetterQueue: s.dlq}
	sum := sha256.Sum256([]byte(route.Base))
	key := fmt.Sprintf("mulligan-note-%x-pause.", sum[:4])

	for _, c := range []struct {
		note []byte
		tags map[string]string
	}{
		{make([]byte, 300), map[string]string{"team": "payments", key + "0": strings.Repeat("A", 255) + ".", key + "1": strings.Repeat("A", 145)}},
		{[]byte("{}"), map[string]string{"team": "payments", key + "0": "e30"}},
		{nil, owners},
	} {
		require.NoError(t, controller.WriteNotes(t.Context(), route, map[string][]byte{"pause": c.note}))
		assert.Equal(t, c.tags, s.tagsOf(s.dlq))
		read, err := controller.ReadNotes(t.Context(), route)
		require.NoError(t, err)
		assert.Equal(t, c.note, read.Values["pause"])
	}
}

func TestWithoutTheTagActionsAConsumerRunsAndAnOperatorIsToldWhatIsMissing(t *testing.T) {
	s := newService(t, "sqs")
	s.denyAction("ListQueueTags")
	client := s.start(succeed)
	s.publish(order("1"))
	s.awaitCalls(1)
	s.awaitLog("cannot read the control notes")
	require.NoError(t, client.Health(t.Context()))

	_, err := client.Pause(t.Context(), "billing", time.Hour, "ana", "")
	assert.ErrorContains(t, err, "sqs:ListQueueTags")
	stats, err := client.Stats(t.Context(), "billing")
	require.NoError(t, err)
	assert.Contains(t, stats.PauseUnknown, "sqs:ListQueueTags")
}

// A message that is sent with a record stands for one whose hop of 15 minutes has ended.
func TestAnOrderToRetryNowIsObeyedWhenAHopEnds(t *testing.T) {
	s := newService(t, "sqs")
	s.cfg.Retry = brokers.RetryConfig{Delays: []time.Duration{time.Hour}}
	s.provision()
	failedAt := time.Now()
	waiting, err := s.open().Waiting("billing")
	require.NoError(t, err)
	require.NoError(t, waiting.RetryNow(t.Context(), deadletter.Filter{Error: "timeout", Until: failedAt.Add(time.Millisecond)}))
	for _, cause := range []string{"declined", "timeout"} {
		record := deadletter.Record{Version: 1, ID: cause, Topic: s.topic, Consumer: "billing", Error: cause, Attempts: 1, FailedAt: failedAt, RetryAt: failedAt.Add(time.Hour)}
		s.send(s.queue, awssqs.SendMessageInput{
			MessageBody:       &cause,
			MessageAttributes: map[string]types.MessageAttributeValue{deadletter.RecordHeader: text(string(record.Encode(deadletter.MaxRecordSize)))},
		})
	}

	s.start(succeed)
	eventually(t, "the other to wait again", func() bool { return s.attributesOf(s.queue)["ApproximateNumberOfMessagesDelayed"] == "1" })
	calls := s.awaitCalls(1)
	assert.Equal(t, []any{1, "timeout", 2}, []any{len(calls), string(calls[0].Payload), calls[0].attempt})
}

func TestRetryNowIsRefusedWhereARetryWaitsInItsPlace(t *testing.T) {
	s := newService(t, "sqs&fifo=true")
	waiting, err := s.open().Waiting("billing")
	require.NoError(t, err)
	assert.ErrorContains(t, waiting.RetryNow(t.Context(), deadletter.Filter{}), "neither count, show nor hasten")
}
