package sqs_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/testbrokers/awsfront"
	"github.com/mulligan/mulligan/retry"
)

func TestLowMaxReceiveCountStillGivesALetterWithItsRecord(t *testing.T) {
	t.Parallel()
	for kind, want := range map[string][]int{"sqs&retry=visibility": {1, 2}, "sqs": {1, 2, 3}} {
		t.Run(kind, func(t *testing.T) {
			s := newService(t, kind)
			s.adopt(2)
			before := s.attributesOf(s.queue)
			s.start(fail)
			s.publish(order("1"))

			record := s.recordOf(s.take(s.dlq))
			assert.Equal(t, want, s.attempts())
			assert.Equal(t, len(want), record.Attempts)
			assert.Equal(t, deadletter.ReasonExhausted, record.Reason)
			assert.True(t, s.logged("maxReceiveCount is low"))
			for _, name := range []string{"RedrivePolicy", "MessageRetentionPeriod"} {
				assert.Equal(t, before[name], s.attributesOf(s.queue)[name])
			}
		})
	}
}

func TestLetterThatSQSMovedGivesItsReaderAllItsAttempts(t *testing.T) {
	s := newService(t, "sqs&retry=visibility")
	s.adopt(2)
	s.cfg.Consumers["audit"] = brokers.ConsumerConfig{Topic: s.dlq}
	s.startConsumer("audit", fail)
	s.publish(order("1"))
	s.receive(s.queue, 1)
	s.receive(s.queue, 1)
	eventually(t, "SQS to move the message", func() bool {
		out, err := s.sqs.ReceiveMessage(t.Context(), &awssqs.ReceiveMessageInput{QueueUrl: s.queueURL(s.queue)})
		require.NoError(t, err)
		require.Empty(t, out.Messages)
		return len(s.called()) > 0
	})

	assert.Equal(t, 3, s.recordOf(s.take(s.dlq+"-audit-dlq")).Attempts)
	assert.Equal(t, []int{1, 2, 3}, s.attempts())
}

func TestLongDelayIsMadeOfHops(t *testing.T) {
	s := newService(t, "sqs")
	asked := make(chan int32, 100)
	s.intercept = func(input any) {
		if in, ok := input.(*awssqs.SendMessageBatchInput); ok && in.Entries[0].DelaySeconds > 0 {
			asked <- in.Entries[0].DelaySeconds
			in.Entries[0].DelaySeconds = 1 // as if the 900 seconds had passed
		}
	}
	s.start(func(*message.Message) error { return retry.After(errDeclined, 2*time.Hour) })
	s.publish(order("1"))

	eventually(t, "three hops", func() bool { return len(asked) >= 3 })
	assert.Equal(t, []int32{900, 900, 900}, []int32{<-asked, <-asked, <-asked})
	assert.Equal(t, []int{1}, s.attempts())
}

func TestDelayByVisibilityEndsWithinTwelveHours(t *testing.T) {
	s := newService(t, "sqs&retry=visibility")
	var asked atomic.Int32
	s.intercept = func(input any) {
		if in, ok := input.(*awssqs.ChangeMessageVisibilityBatchInput); ok {
			asked.Store(in.Entries[0].VisibilityTimeout)
		}
	}
	s.start(func(*message.Message) error { return retry.After(errDeclined, 20*time.Hour) })
	s.publish(order("1"))

	s.awaitLog("the message will be retried")
	assert.True(t, s.logged("12 hours at most"))
	assert.InDelta(t, 12*60*60-90, asked.Load(), 60)
}

func TestFailedHeadHoldsItsGroupAndNoOther(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"sqs&fifo=true", "sns&fifo=true"} {
		t.Run(kind, func(t *testing.T) {
			s := newService(t, kind)
			s.configure(brokers.ConsumerConfig{Ordering: brokers.OrderStrict})
			s.publish(keyed("A", "A1"), keyed("A", "A2"), keyed("B", "B1"))
			s.start(func(msg *message.Message) error {
				if msg.UUID == "B1" {
					return nil
				}
				if msg.UUID == "A1" && retry.Attempt(msg.Context()) == 1 {
					return retry.After(errDeclined, 3*time.Second)
				}
				return errDeclined
			})

			for _, id := range []string{"A1", "A2"} {
				letter := s.take(s.dlq)
				assert.Equal(t, "order "+id, *letter.Body)
				assert.Equal(t, 3, s.recordOf(letter).Attempts)
			}
			ids := s.calledIDs()
			require.Len(t, ids, 7)
			assert.Contains(t, ids[:2], "B1")
			assert.Equal(t, []string{"A1", "A1", "A1", "A2", "A2", "A2"}, slices.DeleteFunc(ids, func(id string) bool { return id == "B1" }))
		})
	}
}

func TestFIFOLetterMovedBackTwiceGetsEveryHopAndAttempt(t *testing.T) {
	s := newService(t, "sqs&fifo=true")
	s.start(fail)
	s.publish(keyed("order-17", "1"))

	for round := range 3 {
		letter := s.take(s.dlq)
		record := s.recordOf(letter)
		assert.Equal(t, "order-17", letter.Attributes["MessageGroupId"])
		assert.Equal(t, []int{3, round}, []int{record.Attempts, record.Redrives})
		if round < 2 {
			s.send(s.queue, awssqs.SendMessageInput{MessageBody: letter.Body, MessageAttributes: letter.MessageAttributes, MessageGroupId: new("order-17")})
		}
	}
	assert.Equal(t, slices.Repeat([]int{1, 2, 3}, 3), s.attempts())
}

func TestFIFODeadLetterWhoseReplyIsLostIsStoredOnce(t *testing.T) {
	s := newService(t, "sqs&fifo=true")
	var sends atomic.Int32
	s.front.SetHook(func(_ context.Context, call awsfront.Call) awsfront.Fault {
		// More than the SDK repeats by itself.
		return awsfront.Fault{LoseReply: call.Action == "SendMessageBatch" && call.Resource == s.dlq && sends.Add(1) <= 4}
	})
	s.start(fail)
	s.publish(order("1"))

	s.awaitLog("message dead-lettered")
	assert.True(t, s.logged("cannot write a dead letter"))
	assert.Equal(t, "1", s.attributesOf(s.dlq)["ApproximateNumberOfMessages"])
}

func TestSmallQueueRetriesALargeMessageInPlace(t *testing.T) {
	const limit = 4096
	s := newService(t, "sqs")
	s.createQueue(s.queue, map[string]string{"MaximumMessageSize": strconv.Itoa(limit)})
	s.start(fail)
	body := fmt.Sprintf("%*s", limit, "x")
	s.send(s.queue, awssqs.SendMessageInput{MessageBody: &body})

	letter := s.take(s.dlq)
	assert.Equal(t, body, *letter.Body)
	assert.Equal(t, 3, s.recordOf(letter).Attempts)
	assert.Equal(t, []int{1, 2, 3}, s.attempts())
	assert.Equal(t, 1, s.front.Calls()["SendMessageBatch"], "only the dead letter is sent")
}
