package rabbitmq_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/middleware"
)

// Each message hangs in its turn, so the last of them wait through several of the broker's timeouts.
func TestWaitingForABatchPastConsumerTimeoutMakesNoDeadLetterOfTheBrokers(t *testing.T) {
	const count = 24
	s, mock := sandbox43(t)
	mock.timeout, s.consumer.Timeout, s.consumer.Concurrency = 2*time.Second, 200*time.Millisecond, 1
	s.consumer.Retry.MaxAttempts = new(1)
	var reasons sync.Map
	var letters atomic.Int64
	s.hooks = []brokers.Option{brokers.OnDeadLetter(func(_ context.Context, letter deadletter.Letter) {
		reasons.Store(letter.Reason, nil)
		letters.Add(1)
	})}
	require.NoError(s, s.publisher().Publish(s.consumer.Topic, orders(count)...))
	s.serve(middleware.Batch(count, 100*time.Millisecond, func(ctx context.Context, _ []*message.Message) error {
		<-ctx.Done()
		return ctx.Err()
	}))
	require.Eventually(t, func() bool { return letters.Load() >= count }, time.Minute, 50*time.Millisecond)
	_, blamed := reasons.Load(deadletter.ReasonBroker)
	assert.False(t, blamed)
}

func TestAQuorumQueuePutsAReturnedMessageBehindThoseReturnedBefore(t *testing.T) {
	s := newSandbox(t)
	const queue = "returned"
	s.declareQueue(queue, amqp.Table{"x-queue-type": "quorum"})
	for _, body := range []string{"first", "second"} {
		s.publishRaw("", queue, amqp.Publishing{Body: []byte(body)})
	}
	for _, taken := range []int{2, 1} {
		s.await("both to be ready", func() bool { return s.inspect(queue).Messages == 2 })
		s.raw(func(channel *amqp.Channel) error {
			for range taken {
				if _, _, err := channel.Get(queue, false); err != nil {
					return err
				}
			}
			return nil
		})
	}
	s.await("both to be ready", func() bool { return s.inspect(queue).Messages == 2 })
	assert.Equal(t, "second", string(s.takeRaw(queue).Body))
}

// A batch raises the prefetch, so several AMQP consumers in turn have taken its messages.
func TestABatchKeepsItsOrderThroughLostConnections(t *testing.T) {
	const count, losses = 500, 3
	s := newSandbox(t)
	msgs := orders(count)
	for _, msg := range msgs {
		brokers.SetKey(msg, "one")
	}
	require.NoError(s, s.publisher().Publish(s.consumer.Topic, msgs...))
	batches := make(chan []string)
	s.serve(middleware.Batch(count, 5*time.Minute, func(ctx context.Context, batch []*message.Message) error {
		select {
		case batches <- message.Messages(batch).IDs():
		case <-ctx.Done():
		}
		<-ctx.Done()
		return ctx.Err()
	}))
	for range losses + 1 {
		select {
		case ids := <-batches:
			require.Equal(t, message.Messages(msgs).IDs(), ids)
		case <-time.After(time.Minute):
			require.FailNow(t, "no batch has come")
		}
		s.proxy.Cut()
	}
}
