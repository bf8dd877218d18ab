package brokertest

import (
	"context"
	"fmt"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/deadletter"
)

// readDeadLetters adds to the journal all that reaches a consumer's dead-letter queue from
// now until the test ends. It reads as a user would: by a second consumer whose
// topic is that queue.
func (s *scenario) readDeadLetters(consumer string) {
	s.Helper()
	if s.reading[consumer] {
		return
	}
	s.reading[consumer] = true

	const reader = "audit"
	cfg, broker, queue := s.config(), s.fixture.Broker, s.deadLetterQueue(consumer)
	broker.Provision = true
	cfg.Brokers[brokerName] = broker
	cfg.Consumers[reader] = brokers.ConsumerConfig{Topic: queue, Lease: lease, Retry: brokers.RetryConfig{MaxAttempts: new(1)}}
	client := s.open(cfg)
	subscriber, err := client.Subscriber(reader)
	require.NoError(s, err)
	msgs, err := subscriber.Subscribe(context.Background(), queue)
	require.NoError(s, err)

	var reading sync.WaitGroup
	reading.Go(func() {
		for msg := range msgs {
			s.add(s.eventOf(arrived, consumer, msg))
			msg.Ack()
		}
	})
	s.Cleanup(func() {
		assert.NoError(s, client.Close())
		reading.Wait()
	})
}

// requireArrivals waits for n messages in a consumer's dead-letter queue, and requires
// that no more follow.
func (s *scenario) requireArrivals(consumer string, n int) events {
	s.Helper()
	s.readDeadLetters(consumer)
	s.until(fmt.Sprintf("%d dead letters of %s", n, consumer), func() bool { return len(s.all(arrived).by(consumer)) >= n })
	s.waitQuietPeriod()
	found := s.all(arrived).by(consumer)
	require.Len(s, found.ids(), n, "the dead letters of %s", consumer)
	return found
}

// deadLetter returns billing's one and only dead letter.
func (s *scenario) deadLetter() deadletter.Letter {
	s.Helper()
	return s.letterIn(s.requireArrivals(billing, 1)[0])
}

// requireNoDeadLetter asks the hook as well as the queue, whose reader may be slow to start.
func (s *scenario) requireNoDeadLetter() {
	s.Helper()
	s.requireArrivals(billing, 0)
	assert.Empty(s, s.all(deadLettered).ids(), "the messages that were dead-lettered")
}

func (s *scenario) letterIn(e event) deadletter.Letter {
	s.Helper()
	letter, err := deadletter.FromMessage(e.message())
	require.NoError(s, err)
	return letter
}

func (e event) message() *message.Message {
	msg := message.NewMessage(e.ID, e.Payload)
	msg.Metadata = e.Metadata
	return msg
}

// requireExhausted requires that the message with this id is called in attempts 1 to n
// and then becomes the only dead letter, which it returns.
func (s *scenario) requireExhausted(id string, n int) deadletter.Letter {
	s.Helper()
	letter := s.deadLetter()
	assert.Equal(s, upTo(n), s.all(called).of(id).attempts(), "the attempts at %q", id)
	assert.Equal(s, id, letter.Header(deadletter.UUIDHeader))
	assert.Equal(s, deadletter.ReasonExhausted, letter.Reason)
	assert.Equal(s, n, letter.Attempts)
	return letter
}

// upTo returns 1 to n.
func upTo(n int) (numbers []int) {
	for i := range n {
		numbers = append(numbers, i+1)
	}
	return numbers
}
