package sqs_test

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/storetest"
	"github.com/mulligan/mulligan/internal/testbrokers/awsfront"
	"github.com/mulligan/mulligan/retry"
)

func TestThrottleIsWaitedOut(t *testing.T) {
	t.Parallel()
	// The SDK itself would try a call three times, and the second code not even that.
	for _, code := range []string{"Throttling", "Throttled"} {
		t.Run(code, func(t *testing.T) {
			s := newService(t, "sns")
			var mu sync.Mutex
			calls := map[string]int{}
			s.front.SetHook(func(_ context.Context, call awsfront.Call) (fault awsfront.Fault) {
				mu.Lock()
				defer mu.Unlock()
				calls[call.Action]++
				if calls[call.Action] <= 5 {
					fault.Err = &awsfront.Error{Status: http.StatusBadRequest, Code: code, Message: "Rate exceeded"}
				}
				return fault
			})
			s.start(succeed)
			s.publish(order("1"))
			s.awaitEmpty(s.queue)
			assert.False(t, s.logged("level=ERROR"))
		})
	}
}

func TestThrottleThatOutlastsTheDeadlineIsNamed(t *testing.T) {
	s := newService(t, "sns")
	client := s.open()
	s.front.SetHook(func(context.Context, awsfront.Call) awsfront.Fault { return awsfront.Fault{Err: awsfront.Throttled} })
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
	defer cancel()
	assert.ErrorContains(t, client.Health(ctx), "AWS still throttles the call")
}

func TestHealthGivesAThrottleAsTheCauseOfABlockedWrite(t *testing.T) {
	s := newService(t, "sqs")
	client := s.start(succeed)
	s.front.SetHook(func(_ context.Context, call awsfront.Call) (fault awsfront.Fault) {
		if call.Action == "SendMessageBatch" {
			fault.Err = awsfront.Throttled
		}
		return fault
	})
	publisher, err := client.Publisher("main")
	require.NoError(t, err)
	published := make(chan error, 1)
	go func() { published <- publisher.Publish(s.topic, order("1")) }()
	eventually(t, "the log to give the cause", func() bool { return s.logged("AWS still throttles the call") })
	assert.ErrorContains(t, client.Health(t.Context()), "AWS still throttles the call")

	s.front.SetHook(nil)
	require.NoError(t, <-published)
	assert.NoError(t, client.Health(t.Context()))
}

// throttleFor2s throttles an action, or else each of its entries, for two seconds from its next call.
func (c *cloud) throttleFor2s(action string, entries bool) {
	began := sync.OnceValue(time.Now)
	c.front.SetHook(func(_ context.Context, call awsfront.Call) awsfront.Fault {
		if call.Action != action || call.Entries[0].ReceiptHandle == "mulligan-check" || time.Since(began()) > 2*time.Second {
			return awsfront.Fault{}
		}
		if !entries {
			return awsfront.Fault{Err: awsfront.Throttled}
		}
		fault := awsfront.Fault{Entries: map[string]*awsfront.Error{}}
		for _, entry := range call.Entries {
			fault.Entries[entry.ID] = awsfront.Throttled
		}
		return fault
	})
}

func TestThrottledReleaseIsWaitedOut(t *testing.T) {
	op := newService(t, "sqs").operator()
	op.addLetters("", 3)
	op.throttleFor2s("ChangeMessageVisibilityBatch", false)
	op.list()
	op.assertVisible(op.dlq, 3)
}

func TestThrottledEntriesOfAPurgeAreWaitedOut(t *testing.T) {
	op := newService(t, "sqs").operator()
	op.addLetters("", 3)
	op.throttleFor2s("DeleteMessageBatch", true)
	result, err := deadletter.Purge(t.Context(), storetest.SelectAll(t, op.store), nil)
	require.NoError(t, err)
	assert.Equal(t, deadletter.Result{Selected: 3, Done: 3}, result)
}

func TestThrottledEntriesOfAPublishAreWaitedOut(t *testing.T) {
	s := newService(t, "sqs")
	s.throttleFor2s("SendMessageBatch", true)
	s.publish(order("1"), order("2"))
	s.assertVisible(s.queue, 2)
}

func TestThrottlingAndPartFailedBatchesLoseAndRepeatNothing(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"sqs", "sns", "sqs&fifo=true"} {
		t.Run(kind, func(t *testing.T) {
			s := newService(t, kind)
			s.provision()
			var calls atomic.Int32
			var refused sync.Map
			s.front.SetHook(func(_ context.Context, call awsfront.Call) awsfront.Fault {
				if len(call.Entries) == 0 {
					return awsfront.Fault{}
				}
				entry := call.Entries[0]
				if _, again := refused.LoadOrStore(call.Action+entry.Body+entry.ReceiptHandle, nil); again {
					return awsfront.Fault{}
				}
				return []awsfront.Fault{
					{Err: awsfront.Throttled},
					{Entries: map[string]*awsfront.Error{entry.ID: awsfront.InternalError}},
					{Entries: map[string]*awsfront.Error{entry.ID: awsfront.Throttled}},
				}[calls.Add(1)%3]
			})
			msgs, ids := orders("", 25)
			s.publish(msgs...)
			s.start(func(msg *message.Message) error {
				if retry.Attempt(msg.Context()) == 1 {
					return errDeclined
				}
				return nil
			})

			s.awaitCalls(2 * len(ids))
			s.awaitEmpty(s.queue)
			assert.ElementsMatch(t, slices.Repeat(ids, 2), s.calledIDs())
		})
	}
}
