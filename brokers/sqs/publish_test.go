package sqs_test

import (
	"context"
	"slices"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/testbrokers/awsfront"
)

func TestMessagesWithNoKeyAreDeduplicatedUnderHighThroughput(t *testing.T) {
	s := newService(t, "sqs&fifo=true")
	for range 2 {
		msg := order("1")
		msg.Metadata.Set("MessageDeduplicationId", "order-1")
		s.publish(msg)
	}
	s.assertVisible(s.queue, 1)
}

func TestPublisherTakesGroupAndDeduplicationFromMetadata(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"sns&fifo=true", "sqs&fifo=true"} {
		t.Run(kind, func(t *testing.T) {
			s := newService(t, kind)
			s.provision()
			for _, id := range []string{"1", "1", "1", "2"} {
				msg := order(id)
				msg.Metadata = message.Metadata{"MessageGroupId": "customer-7", "MessageDeduplicationId": "payment-" + id}
				s.publish(msg)
			}
			for _, id := range []string{"1", "2"} {
				m := s.take(s.queue)
				assert.Equal(t, attributes{deadletter.UUIDHeader: text(id)}, m.MessageAttributes)
				assert.Equal(t, "customer-7", m.Attributes["MessageGroupId"])
			}
		})
	}
}

func TestFIFOPublishThatLosesItsOrderIsAnError(t *testing.T) {
	s := newService(t, "sqs&fifo=true")
	s.front.SetHook(func(_ context.Context, call awsfront.Call) awsfront.Fault {
		if len(call.Entries) < 2 {
			return awsfront.Fault{}
		}
		return awsfront.Fault{Entries: map[string]*awsfront.Error{call.Entries[0].ID: awsfront.InternalError}}
	})
	msgs, _ := orders("A", 2)
	assert.ErrorContains(t, s.tryPublish(msgs...), "cannot be put in order")
}

func TestLargeMessagesAreSplitAmongBatches(t *testing.T) {
	t.Parallel()
	for kind, size := range map[string]int{"sqs": 400 << 10, "sqs&fifo=true": 400 << 10, "sns": 100 << 10} {
		t.Run(kind, func(t *testing.T) {
			s := newService(t, kind)
			msgs, _ := orders("A", 3)
			for _, msg := range msgs {
				msg.Payload = slices.Repeat([]byte("x"), size)
			}
			s.publish(msgs...)
			assert.Equal(t, "3", s.attributesOf(s.queue)["ApproximateNumberOfMessages"])
		})
	}
}
