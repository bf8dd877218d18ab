package brokers_test

import (
	"context"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/fake"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/retry"
)

const beforeTheMove = "brokers: {main: {url: 'memory://old'}}\nconsumers: {billing: {topic: orders, retry: {delays: [1m, 1m], jitter: 0}}}"

func movedWith(oldURL, keys string) string {
	return "brokers: {main: {url: 'memory://new'}, old: {url: '" + oldURL + "'}}\nconsumers: {billing: {topic: orders, drain_from: old, " + keys + "}}"
}

func TestAConsumerThatHasMovedGetsAllThatItLeft(t *testing.T) {
	inBubble(t, func(s *service) {
		s.start(beforeTheMove, func(msg *message.Message) error {
			if msg.UUID == "dead" {
				return retry.Permanent(errDeclined)
			}
			return errDeclined
		})
		s.publish("dead", "waiting")
		s.pass(90 * time.Second)
		s.stop()
		s.open(beforeTheMove)
		s.publish("backlog")

		s.open(movedWith("memory://old", ""))
		stats := s.stats()
		assert.Equal(s, &brokers.Drain{Broker: "old", Backlog: new(1), Waiting: new(1), DeadLetters: new(1)}, stats.Drain)
		assert.Equal(s, 1, *stats.DeadLetters)
		assert.Equal(s, s.began, *stats.Oldest)

		var attempts sync.Map
		s.start(movedWith("memory://old", ""), func(msg *message.Message) error {
			attempts.Store(msg.UUID, retry.Attempt(msg.Context()))
			if msg.UUID == "dead here" && retry.InfoFrom(msg.Context()).Redrives == 0 {
				return retry.Permanent(errDeclined)
			}
			return nil
		})
		s.publish("new", "dead here")
		s.pass(time.Minute)
		assert.False(s, s.stats().Drain.Empty)
		assert.Equal(s, 2, *s.stats().DeadLetters)

		assert.Equal(s, 2, s.redriveAll().Done)
		for name, want := range map[string]int{"waiting": 3, "backlog": 1, "new": 1, "dead": 1} {
			got, _ := attempts.Load(name)
			assert.Equal(s, want, got, name)
		}
		assert.True(s, s.stats().Drain.Empty)
		assert.Zero(s, *s.stats().DeadLetters)
	})
}

func TestBothBrokersShareOneConcurrencyAndNoKeyOverlaps(t *testing.T) {
	inBubble(t, func(s *service) {
		var mu sync.Mutex
		running, most, done := map[string]bool{}, 0, 0
		s.start(movedWith("memory://old", "concurrency: 3"), func(msg *message.Message) error {
			mu.Lock()
			assert.False(s, running[brokers.Key(msg)])
			running[brokers.Key(msg)] = true
			most = max(most, len(running))
			mu.Unlock()
			time.Sleep(time.Second)
			mu.Lock()
			defer mu.Unlock()
			delete(running, brokers.Key(msg))
			done++
			return nil
		})
		for _, key := range named(5, "k") {
			s.publishOn("old", named(4, key+"/")...)
			s.publishOn("main", named(4, key+"/")...)
		}
		s.pass(time.Minute)
		assert.Equal(s, 3, most)
		assert.Equal(s, 40, done)
	})
}

func TestBothBrokersShareOneRate(t *testing.T) {
	inBubble(t, func(s *service) {
		r := &script{service: s, errs: []error{nil}}
		s.start(movedWith("memory://old", "rate_limit: 1/s"), r.handle)
		s.publishOn("old", named(50, "")...)
		s.publishOn("main", named(50, "")...)
		s.pass(30*time.Second - time.Millisecond)
		assert.Len(s, r.calls.List(), 30)
	})
}

func TestAnOldBrokerThatIsDownHoldsUpNothing(t *testing.T) {
	inBubble(t, func(s *service) {
		old := &fake.Broker{OnPing: fake.FailWith(fake.ErrBoom), PrepareErr: fake.ErrBoom}
		old.Unreadable.Store(true)
		s.drivers = append(s.drivers, old)
		r := s.run(movedWith("fake://", ""), retry.Permanent(errDeclined))
		assert.Len(s, r.calls.List(), 1)
		assert.NoError(s, s.client.Ready(s.Context()))
		assert.ErrorContains(s, s.client.Health(s.Context()), "remove drain_from")

		queue, err := s.client.DeadLetters("billing")
		require.NoError(s, err)
		cursor, err := queue.Scan(s.Context(), deadletter.ReadOnly)
		require.NoError(s, err)
		entries, err := cursor.Next(s.Context())
		require.NoError(s, err)
		assert.Len(s, entries, 1)
		_, err = cursor.Next(s.Context())
		assert.ErrorIs(s, err, io.EOF)
		assert.True(s, strings.HasPrefix(cursor.Shortfall(), "on broker old"), cursor.Shortfall())
		assert.NoError(s, cursor.Close(s.Context()))
	})
}

func TestTheNewBrokerIsCountedWhileTheOldIsDown(t *testing.T) {
	inBubble(t, func(s *service) {
		old := &fake.Broker{PrepareErr: fake.ErrBoom}
		s.drivers = append(s.drivers, old)
		s.run(movedWith("fake://", ""), retry.Permanent(errDeclined))
		old.Operator = unmeasurable{old.Operator}
		stats, err := s.client.Stats(s.Context(), "billing")
		assert.ErrorContains(s, err, "on broker old")
		assert.Equal(s, new(1), stats.DeadLetters)
		assert.Nil(s, stats.Backlog)
		assert.False(s, stats.Drain.Empty)
	})
}

type unmeasurable struct{ driver.Operator }

func (unmeasurable) Measure(context.Context, driver.Route) (driver.Stats, error) {
	return driver.Stats{}, fake.ErrBoom
}

// measuredAs is a broker whose counts a test chooses.
type measuredAs struct {
	driver.Operator
	stats func() driver.Stats
}

func (m measuredAs) Measure(context.Context, driver.Route) (driver.Stats, error) {
	return m.stats(), nil
}

// RabbitMQ counts its backlog while no consumer is attached, and so for a moment after it restarts.
func TestADrainLetsGoOfAnOldBrokerThatCouldCountOnlyAtFirst(t *testing.T) {
	inBubble(t, func(s *service) {
		old := &fake.Broker{}
		s.drivers = append(s.drivers, old)
		s.open(movedWith("fake://", ""))
		hasLetGo := func() bool { return slices.Contains(old.Calls.List(), "close stream") }
		var reconnected atomic.Bool
		old.Operator = measuredAs{old.Operator, func() driver.Stats {
			stats := driver.Stats{Backlog: new(0), Waiting: new(0), DeadLetters: new(0)}
			if reconnected.Load() && !hasLetGo() {
				stats.Backlog = nil
			}
			return stats
		}}
		s.start(movedWith("fake://", ""), func(*message.Message) error { return nil })
		s.pass(time.Minute)
		assert.False(s, hasLetGo(), "a broker that can count keeps its consumer")

		reconnected.Store(true)
		assert.False(s, s.stats().Drain.Empty)
		s.pass(time.Minute)
		assert.True(s, s.stats().Drain.Empty)
	})
}
