package rabbitmq_test

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/rabbitmq"
)

func TestRepeatedStopsDoNotReachTheDeliveryLimit(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.declareQueue(queue, amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 20})
	s.consumer.Concurrency, s.consumer.Retry.MaxAttempts = 1, new(1)
	require.NoError(t, s.publisher().Publish(topic, orders(50)...))
	for range 30 {
		started := make(chan struct{}, 1)
		client := s.serve(func(msg *message.Message) error {
			started <- struct{}{}
			<-msg.Context().Done()
			return msg.Context().Err()
		})
		next(t, started)
		require.NoError(t, client.Close())
	}
	var handled successes
	s.serve(handled.handle)
	s.await("every message", func() bool { return handled.distinct() == 50 })
	assert.Zero(t, s.inspect(deadLetters).Messages)
}

func TestStopsUnderLoadRepeatNothing(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.consumer.Concurrency = 64
	const count = 6000
	require.NoError(t, s.publisher().Publish(topic, orders(count)...))
	var handled successes
	for goal := count / 6; goal <= count; goal += count / 6 {
		var calls atomic.Int64
		client := s.serve(func(msg *message.Message) error {
			// One unsettled delivery makes the others be acknowledged one by one.
			if goal < count && calls.Add(1) == 300 {
				<-msg.Context().Done()
				return msg.Context().Err()
			}
			time.Sleep(5 * time.Millisecond)
			return handled.handle(msg)
		})
		s.await("progress", func() bool {
			return handled.distinct() >= min(goal, count-1) && (goal < count || handled.distinct() == count)
		})
		require.NoError(t, client.Close())
	}
	assert.Equal(t, count, handled.total)
	assert.Zero(t, s.inspect(queue).Messages)
}

func TestBusyConsumerReleasesWhatItPrefetched(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.options = []rabbitmq.Option{rabbitmq.WithMaxIdle(time.Second)}
	s.consumer.Concurrency = 1
	const count = 400 // more than the usual prefetch
	require.NoError(t, s.publisher().Publish(topic, orders(count)...))
	var handled successes
	proceed := make(chan struct{})
	s.serve(func(msg *message.Message) error {
		select {
		case <-proceed:
			return handled.handle(msg)
		case <-msg.Context().Done():
			return msg.Context().Err()
		}
	})
	// One is running and one is ready to.
	s.await("the rest to be back", func() bool { return s.inspect(queue).Messages == count-2 })
	close(proceed)
	s.await("every message", func() bool { return handled.distinct() == count })
	assert.NotContains(t, s.log.String(), "level=ERROR")
}

func TestTheConsumerStartsAgainWhenAllItPrefetchedHasItsCountReset(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	// The change in size changes the prefetch twice, with nothing handled between.
	msgs := orders(120)
	for _, msg := range msgs[:8] {
		msg.Payload = make([]byte, 1<<20)
	}
	require.NoError(t, s.publisher().Publish(topic, msgs...))
	for range 10 {
		s.raw(func(channel *amqp.Channel) error {
			deliveries, err := channel.Consume(queue, "", false, false, false, false, nil)
			for range msgs {
				next(t, deliveries)
			}
			return err
		})
	}
	var handled successes
	s.serve(handled.handle)
	s.await("every message", func() bool { return handled.distinct() == len(msgs) })
}

func TestMessagesThatSuddenlyGrowGoBackAndStayInOrder(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	const small, large = 10, 130
	msgs := orders(small + large)
	for i, msg := range msgs {
		if brokers.SetKey(msg, "k"); i >= small {
			msg.Payload = make([]byte, 1<<20)
		}
	}
	publisher := s.publisher()
	// All at once they could take ten seconds, which is logged as a blocked write.
	for some := range slices.Chunk(msgs, 10) {
		require.NoError(t, publisher.Publish(topic, some...))
	}
	handled := make(chan string, len(msgs))
	s.serve(func(msg *message.Message) error {
		handled <- fmt.Sprint(msg.UUID, " ", len(msg.Payload))
		return nil
	})
	for _, msg := range msgs {
		require.Equal(t, fmt.Sprint(msg.UUID, " ", len(msg.Payload)), next(t, handled))
	}
	assert.NotContains(t, s.log.String(), "level=ERROR")
}

func TestRedeliveryAloneMakesNoSuspect(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"quorum", "classic"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t)
			s.declareQueue(queue, amqp.Table{"x-queue-type": kind})
			s.publishRaw("", queue, amqp.Publishing{})
			s.takeAndReturn(3)
			var handled successes
			s.serve(handled.handle)
			s.await("the message", func() bool { return handled.distinct() == 1 })
			assert.NotContains(t, s.log.String(), "is a suspect")
		})
	}
}

// takeAndReturn has the queue's first message delivered and given back, again and again.
func (s *sandbox) takeAndReturn(times int) {
	for range times {
		s.raw(func(channel *amqp.Channel) error {
			deliveries, err := channel.Consume(queue, "", false, false, false, false, nil)
			require.NoError(s, err)
			next(s, deliveries)
			return nil
		})
	}
}

func TestLostConnectionsMakeNoSuspect(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	started := make(chan struct{}, 1)
	s.serve(func(msg *message.Message) error {
		started <- struct{}{}
		<-msg.Context().Done()
		return msg.Context().Err()
	})
	s.publishRaw(topic, "", amqp.Publishing{})
	for range 3 {
		next(t, started)
		s.proxy.Cut()
	}
	next(t, started)
	assert.NotContains(t, s.log.String(), "is a suspect")
}
