package sqs_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/deadletter"
)

func TestFirstMessageIDStandsInForAMissingUUID(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"sqs", "sqs&fifo=true"} {
		t.Run(kind, func(t *testing.T) {
			s := newService(t, kind)
			client := s.start(fail)
			in := &awssqs.SendMessageInput{QueueUrl: s.queueURL(s.queue), MessageBody: new("bare")}
			if kind != "sqs" {
				in.MessageGroupId, in.MessageDeduplicationId = new("g"), new("d")
			}
			sent, err := s.sqs.SendMessage(t.Context(), in)
			require.NoError(t, err)
			eventually(t, "a dead letter", func() bool { return s.attributesOf(s.dlq)["ApproximateNumberOfMessages"] == "1" })

			letters, err := client.DeadLetters("billing")
			require.NoError(t, err)
			selection, err := deadletter.SelectAll(t.Context(), letters)
			require.NoError(t, err)
			_, err = deadletter.Redrive(t.Context(), selection, letters, deadletter.RedriveOptions{})
			require.NoError(t, err)
			for i, call := range s.awaitCalls(6) {
				assert.Equal(t, *sent.MessageId, call.UUID, "call %d", i+1)
			}
			assert.NotContains(t, s.take(s.dlq).MessageAttributes, deadletter.UUIDHeader, "the message is untouched")
		})
	}
}

func TestGroupOnAStandardQueueOrdersNothing(t *testing.T) {
	const together = 8
	s := newService(t, "sqs")
	s.provision()
	for i := range together {
		s.send(s.queue, awssqs.SendMessageInput{MessageBody: new(fmt.Sprint(i)), MessageGroupId: new("tenant-7")})
	}
	var keys sync.Map
	s.start(func(msg *message.Message) error {
		keys.Store(brokers.Key(msg), nil)
		for len(s.called()) < together && t.Context().Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
		return errDeclined
	})
	s.awaitCalls(3 * together)
	assert.Equal(t, "tenant-7", s.take(s.dlq).Attributes["MessageGroupId"], "every copy stays the tenant's")
	for key := range keys.Range {
		assert.Empty(t, key)
	}
}

func TestKeyOnAStandardQueueStillOrders(t *testing.T) {
	s := newService(t, "sqs")
	s.publish(keyed("k", "1"), keyed("k", "2"), keyed("k", "3"))
	var running atomic.Int32
	s.start(func(msg *message.Message) error {
		defer running.Add(-1)
		assert.EqualValues(t, 1, running.Add(1))
		assert.Equal(t, "k", brokers.Key(msg))
		time.Sleep(100 * time.Millisecond)
		return errDeclined
	})
	s.awaitCalls(9)
}
