package rabbitmq

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/internal/wait"
)

const (
	// measureDoubtWait is how long Measure asks again for counts that it can believe.
	measureDoubtWait = time.Second
	// electionWait is time for a queue to replace a leader that has died, until
	// which the broker answers at once that it is empty.
	electionWait = 500 * time.Millisecond
	// rungSearchInterval is long, because the broker logs each look for a missing queue.
	rungSearchInterval = 5 * time.Minute
	// largeBacklog dwarfs what consumers have prefetched.
	largeBacklog = 10 * briskPrefetch
)

// history is what Measure remembers from one call to the next.
type history struct {
	// empty is the set of queues whose latest count was 0.
	empty sync.Map
	// absent has the time at which each missing wait queue was looked for.
	absent sync.Map
}

// measurement is one call of Measure.
type measurement struct {
	*history
	conn *connection
	api  *vhostReader
	// states lacks the queues that are missing, and has nil for those that cannot be counted.
	states map[string]*amqp.Queue
}

func (b *broker) Measure(ctx context.Context, route driver.Route) (stats driver.Stats, err error) {
	err = b.administer(ctx, func(c *connection) error {
		m := &measurement{history: &b.history, conn: c, api: b.management.open(c.Config.Vhost), states: map[string]*amqp.Queue{}}
		defer m.api.close()
		rungs := m.rungs(route)
		if err := m.countAll(ctx, append([]string{route.Queue, route.DeadLetterQueue}, rungs...)); err != nil {
			return err
		}
		var missing []string
		for _, queue := range []string{route.Queue, route.DeadLetterQueue} {
			if _, exists := m.states[queue]; !exists {
				missing = append(missing, fmt.Sprintf("queue %q", queue))
			}
		}
		if missing != nil {
			return driver.Missing(missing...)
		}

		dead := m.api.glance(ctx, route.DeadLetterQueue)
		stats = driver.Stats{
			Backlog:     backlog(m.states[route.Queue], m.api.glance(ctx, route.Queue)),
			Waiting:     m.waiting(rungs),
			DeadLetters: idleSize(m.states[route.DeadLetterQueue], dead),
		}
		if dead != nil {
			stats.Retention = dead.ttl()
		}
		return nil
	})
	return stats, err
}

// rungs lists the wait queues that may exist. Retries go on waiting in those of
// an earlier policy.
func (m *measurement) rungs(route driver.Route) (queues []string) {
	current := ladderFor(route.Policy)
	for _, rung := range allRungs {
		queue := route.RetryQueue(rung)
		sought, absent := m.absent.Load(queue)
		if current.has(rung) || !absent || time.Since(sought.(time.Time)) > rungSearchInterval {
			queues = append(queues, queue)
		}
	}
	return queues
}

// countAll counts twice the queues that are newly found empty.
func (m *measurement) countAll(ctx context.Context, queues []string) error {
	if err := m.count(queues); err != nil {
		return err
	}
	doubted := slices.DeleteFunc(slices.Clone(queues), func(queue string) bool {
		_, before := m.empty.Load(queue)
		return before || !isBlank(m.states[queue])
	})
	if len(doubted) > 0 {
		wait.Sleep(ctx, electionWait)
		if err := m.count(doubted); err != nil {
			return err
		}
	}
	for _, queue := range queues {
		if isBlank(m.states[queue]) {
			m.empty.Store(queue, struct{}{})
		} else {
			m.empty.Delete(queue)
		}
	}
	return nil
}

// isBlank reports the state that the broker also gives when it does not know.
func isBlank(state *amqp.Queue) bool {
	return state != nil && state.Messages == 0 && state.Consumers == 0
}

func (m *measurement) count(queues []string) error {
	deadline := time.Now().Add(measureDoubtWait)
	for _, queue := range queues {
		var state amqp.Queue
		err := m.conn.onChannel(func(channel *amqp.Channel) (err error) {
			state, err = countOn(channel, queue, deadline)
			return err
		})
		switch {
		case err == nil:
			m.states[queue] = &state
			m.absent.Delete(queue)
		case errors.Is(err, errUnconfirmed):
			m.states[queue] = nil
		case refusedWith(err, amqp.NotFound):
			delete(m.states, queue)
			m.absent.Store(queue, time.Now())
		default:
			return fmt.Errorf("count queue %q: %w", queue, err)
		}
	}
	return nil
}

func (m *measurement) waiting(rungs []string) *int {
	total := 0
	for _, queue := range rungs {
		state, exists := m.states[queue]
		if !exists {
			continue
		}
		size := idleSize(state, nil)
		if size == nil {
			return nil
		}
		total += *size
	}
	return &total
}

// idleSize is nil for a queue with a reader, since AMQP does not count what a
// reader holds. shown, which may be nil, is the management API's account.
func idleSize(live *amqp.Queue, shown *queueState) *int {
	if live == nil || live.Consumers > 0 || live.Messages == 0 && shown != nil && shown.ailing() {
		return nil
	}
	return &live.Messages
}

// backlog counts what consumers hold too.
func backlog(live *amqp.Queue, shown *queueState) *int {
	switch {
	case live == nil || live.Consumers == 0:
		return idleSize(live, shown)
	case isCurrent(shown, live):
		return new(live.Messages + *shown.Unacked)
	case live.Messages >= largeBacklog:
		return &live.Messages
	}
	return nil
}

// isCurrent is false for statistics that miss a consumer, or have it idle beside any sign of work.
func isCurrent(shown *queueState, live *amqp.Queue) bool {
	if shown == nil || shown.Unacked == nil || shown.Consumers != live.Consumers {
		return false
	}
	return *shown.Unacked > 0 || live.Messages == 0 && shown.UnackedBytes == 0
}
