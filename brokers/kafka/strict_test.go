package kafka_test

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/retry"
)

// strictApp is a strict app whose handler fails the payloads that start with
// "stuck" until it is fixed.
type strictApp struct {
	*operator
	fixed   atomic.Bool
	handled chan handling
}

type handling struct {
	payload string
	attempt int
}

func newStrictApp(t *testing.T, delay time.Duration) *strictApp {
	a := newApp(t)
	a.consumer.Ordering = brokers.OrderStrict
	a.consumer.Retry = brokers.RetryConfig{MaxAttempts: new(1000), InitialDelay: new(delay), Multiplier: new(1.0), Jitter: new(0.0)}
	a.retries = make(chan deadletter.Letter, 20_000)
	return &strictApp{operator: a.operator(), handled: make(chan handling, 10_000)}
}

func (s *strictApp) handle(msg *message.Message) error {
	if strings.HasPrefix(string(msg.Payload), "stuck") && !s.fixed.Load() {
		return errDeclined
	}
	s.handled <- handling{string(msg.Payload), retry.Attempt(msg.Context())}
	return nil
}

func (s *strictApp) next(count int) (payloads []string) {
	for range count {
		payloads = append(payloads, receive(s.t, s.handled).payload)
	}
	return payloads
}

func (s *strictApp) oneKey(payloads ...string) []*sarama.ProducerMessage {
	records := bare(s.topic, payloads...)
	for _, record := range records {
		record.Key = sarama.StringEncoder("account")
	}
	return records
}

func TestAHeldKeyKeepsItsOrderAndCountThroughRebalances(t *testing.T) {
	s := newStrictApp(t, 300*time.Millisecond)
	s.produce(nil, append(s.oneKey("stuck", "second", "third"), bare(s.topic, "other")...)...)
	stopFirst := s.start(s.handle)
	require.Equal(t, []string{"other"}, s.next(1))
	s.awaitDepths(2, 1)

	s.start(s.handle)
	s.awaitMembers(s.group, 2)
	stopFirst()
	s.awaitMembers(s.group, 1)
	s.fixed.Store(true)

	head := receive(t, s.handled)
	assert.Equal(t, "stuck", head.payload)
	assert.Equal(t, handling{"second", 1}, receive(t, s.handled))
	assert.Equal(t, handling{"third", 1}, receive(t, s.handled))
	require.NotEmpty(t, s.retries)
	last := 0
	for len(s.retries) > 0 {
		attempts := (<-s.retries).Attempts
		assert.Greater(t, attempts, last, "the count never starts again")
		last = attempts
	}
	assert.Greater(t, head.attempt, last)
	assert.Empty(t, s.records(s.group+"-retry-5s"))
}

// awaitFull waits until that many records are held, and checks that no other is handled.
func (s *strictApp) awaitFull(published, held int) {
	s.awaitDepths(published-held, held)
	_, metadata := s.committed(s.group, s.topic)
	assert.LessOrEqual(s.t, len(metadata), 4096)
	assert.Empty(s.t, s.handled, "the partition waits")
}

func TestAPartitionWaitsOnceTooManyKeysAreHeld(t *testing.T) {
	s := newStrictApp(t, 2*time.Second)
	payloads := append(numbered("stuck", 300), "healthy")
	s.produce(nil, bare(s.topic, payloads...)...)
	stop := s.start(s.handle)
	s.awaitFull(len(payloads), 274)
	stop()

	s.fixed.Store(true)
	s.start(s.handle)
	assert.ElementsMatch(t, payloads, s.next(len(payloads)))
	s.awaitDepths(0, 0)
	assert.Empty(t, s.deadLetters)
}

func TestAPartitionWaitsOnceTooManyRecordsAreBehindAHeldOne(t *testing.T) {
	s := newStrictApp(t, 300*time.Millisecond)
	payloads := append([]string{"stuck"}, numbered("entry", 3099)...)
	s.produce(nil, slices.Concat(
		s.oneKey(payloads[:2950]...), bare(s.topic, "within"), s.oneKey(payloads[2950:]...), bare(s.topic, "beyond"),
	)...)
	stop := s.start(s.handle)
	require.Equal(t, []string{"within"}, s.next(1))
	s.awaitFull(len(payloads)+1, 1)
	stop()

	s.fixed.Store(true)
	s.start(s.handle)
	handled := s.next(len(payloads) + 1)
	assert.Equal(t, payloads, slices.DeleteFunc(handled, func(payload string) bool { return payload == "beyond" }))
}
