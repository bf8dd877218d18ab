package rabbitmq_test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/deadletter"
)

func TestMeasuringReceivesNothing(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.setPolicy("limit", "dlq$", 0, `{"delivery-limit":2}`)
	s.provision()
	s.fill(deadLetters, 3, 10)
	client := s.open()
	for range 5 {
		s.requireCounts(client, brokers.Stats{Backlog: new(0), Waiting: new(0), DeadLetters: new(3)})
	}
	assert.False(t, s.takeRaw(deadLetters).Redelivered)
}

func TestRetriesInTheTiersOfAnEarlierPolicyAreCounted(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.consumer.Retry.InitialDelay = new(30 * time.Minute)
	s.consumer.Retry.MaxDelay = s.consumer.Retry.InitialDelay
	s.provision()
	s.fill(queue+"-retry-30m", 4, 10)
	s.fill(queue+"-retry-10m", 2, 10)
	client := newSandbox(t).open()
	for range 2 {
		s.requireCounts(client, brokers.Stats{Backlog: new(0), Waiting: new(6), DeadLetters: new(0)})
	}
}

func TestPrefetchedMessagesAreCountedOrUnknown(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.provision()
	s.fill(queue, 200, 10)
	assert.Equal(t, new(200), statsOf(t, s.open()).Backlog)
	managed := managedSandbox(t).open()
	s.raw(func(channel *amqp.Channel) error {
		deliveries, err := channel.Consume(queue, "", false, false, false, false, nil)
		require.NoError(t, err)
		for range 200 {
			next(t, deliveries)
		}
		assert.Nil(t, statsOf(t, s.open()).Backlog)
		var backlog *int
		s.await("the statistics", func() bool {
			backlog = statsOf(t, managed).Backlog
			return backlog != nil
		})
		assert.Equal(t, 200, *backlog)
		return nil
	})
}

func TestAQueuesTTLShowsInItsStatsAndLetters(t *testing.T) {
	t.Parallel()
	s := managedSandbox(t)
	s.declareQueue(deadLetters, amqp.Table{"x-queue-type": "quorum", "x-message-ttl": time.Hour.Milliseconds()})
	s.provision()
	failed := time.Now().Add(-10 * time.Minute).UTC().Truncate(time.Second)
	record := deadletter.Record{Version: 1, ID: "1", Reason: deadletter.ReasonExhausted, FailedAt: failed}
	require.NoError(t, s.store().Add(t.Context(), []deadletter.Letter{{Record: record}}))
	assert.Equal(t, time.Hour, statsOf(t, s.open()).Retention)

	letters, _ := s.list(s.store())
	assert.Equal(t, failed.Add(time.Hour), letters[0].ExpiresAt)
	s.list(s.store())
	letters, _ = s.list(s.store())
	assert.WithinDuration(t, time.Now().Add(time.Hour), letters[0].ExpiresAt, waitLimit, "a copy starts the queue's TTL again")
}
