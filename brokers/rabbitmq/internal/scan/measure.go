package scan

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/conn"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/management"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/topology"
	"github.com/mulligan/mulligan/internal/wait"
)

const (
	// spareSearchInterval is shorter than [conn.SearchInterval], since a consumer may create a spare tier at any time.
	spareSearchInterval = 30 * time.Second
	// largeBacklog is ten times what a fast consumer prefetches, which can then be left out.
	largeBacklog = 10 << 10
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
	conn *conn.Conn
	api  *management.Reader
	// states lacks the queues that are missing, and has nil for those that cannot be counted.
	states map[string]*amqp.Queue
	// unproven is set if the user may not make the check that tells empty queues from a cluster with no majority.
	unproven bool
}

// Measure counts what is in a route's queues. A count that cannot be confirmed is nil.
func (s *Scanner) Measure(ctx context.Context, route driver.Route) (stats driver.Stats, err error) {
	err = s.idle.Ask(ctx, func(c *conn.Conn) error {
		m := &measurement{history: &s.history, conn: c, api: s.api.OpenReusing(c.Config.Vhost), states: map[string]*amqp.Queue{}}
		defer m.api.Close()
		waitQueues := m.waitQueues(route)
		queues := append([]string{route.Queue, route.DeadLetterQueue}, waitQueues...)
		if err := m.count(queues); err != nil {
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
		if err := m.confirm(waitQueues); err != nil {
			return err
		}
		if err := m.recount(ctx, queues); err != nil {
			return err
		}

		deadCount, dead := m.views(ctx, route.DeadLetterQueue)
		stats = driver.Stats{
			Backlog:     backlog(m.views(ctx, route.Queue)),
			InFlight:    inFlight(m.views(ctx, route.Queue)),
			Waiting:     m.waiting(ctx, waitQueues),
			DeadLetters: idleSize(deadCount, dead),
		}
		// The management API waits for every node, so its answer shows that none is frozen.
		if m.api.TimedOut || dead == nil && len(s.idle.SilentHosts(ctx, c)) > 0 {
			stats.Waiting = nil
		}
		if dead != nil {
			stats.Retention = dead.TTL()
		}
		// Each listing hides the letters, and the statistics are seconds late to show it.
		if dead != nil && dead.DelayedRetry().IsSet() {
			stats.DeadLetters = nil
		}
		return nil
	})
	return stats, err
}

// NoteQueue has the next [Scanner.Measure] count a wait queue that was missing.
func (s *Scanner) NoteQueue(queue string) { s.history.absent.Delete(queue) }

// waitQueues lists the wait queues that may exist. Retries go on waiting in those of
// an earlier policy.
func (m *measurement) waitQueues(route driver.Route) (queues []string) {
	current := topology.TiersFor(route)
	for _, tier := range topology.AllTiers {
		queue := route.RetryQueue(tier)
		sought, missing := m.absent.Load(queue)
		interval := conn.SearchInterval
		if topology.SpareTiers.Has(tier) {
			interval = spareSearchInterval
		}
		if current.Has(tier) || !missing || time.Since(sought.(time.Time)) > interval {
			queues = append(queues, queue)
		}
	}
	return queues
}

// recount counts again the queues that were blank, since the majority may have only
// just come back. It first waits out an election if any is newly so.
func (m *measurement) recount(ctx context.Context, queues []string) error {
	blank := slices.DeleteFunc(slices.Clone(queues), func(queue string) bool { return !conn.IsBlank(m.states[queue]) })
	isNew := func(queue string) bool {
		_, before := m.empty.Load(queue)
		return !before
	}
	if slices.ContainsFunc(blank, isNew) {
		wait.Sleep(ctx, conn.ElectionWait)
	}
	if err := m.count(blank); err != nil {
		return err
	}
	for _, queue := range queues {
		if conn.IsBlank(m.states[queue]) {
			m.empty.Store(queue, struct{}{})
		} else {
			m.empty.Delete(queue)
		}
	}
	return nil
}

// count gives each queue's leader time to answer, until one has not: a frozen node may lead many.
func (m *measurement) count(queues []string) error {
	counter := m.conn.Counter()
	defer counter.Close()
	patience := conn.RecountWait
	for _, queue := range queues {
		state, err := counter.CountOrAbandon(queue, time.Now().Add(patience))
		switch {
		case err == nil:
			m.states[queue] = &state
			m.absent.Delete(queue)
		case conn.IsTransient(err):
			m.states[queue], patience = nil, 0
		case conn.IsNotFound(err):
			delete(m.states, queue)
			m.absent.Store(queue, time.Now())
		default:
			return fmt.Errorf("count queue %q: %w", queue, err)
		}
	}
	return nil
}

// confirm returns an error if the counts may be those of a cluster with no majority.
func (m *measurement) confirm(waitQueues []string) error {
	var silence error
	for _, queue := range slices.Backward(waitQueues) {
		switch state, exists := m.states[queue]; {
		case exists && state == nil:
			silence = conn.NoLeader(queue)
		case conn.IsBlank(state):
			err := m.conn.ConfirmMajority(queue)
			m.unproven = err != nil
			return m.conn.OnlyUnavailable(err)
		}
	}
	return silence
}

// views returns the queue as AMQP and the management API show it. Either may be nil.
func (m *measurement) views(ctx context.Context, queue string) (*amqp.Queue, *management.Queue) {
	live, shown := m.states[queue], m.api.QueueNow(ctx, queue)
	if m.unproven && conn.IsBlank(live) && shown == nil {
		return nil, nil
	}
	return live, shown
}

func (m *measurement) waiting(ctx context.Context, waitQueues []string) *int {
	total := 0
	for _, queue := range waitQueues {
		if _, exists := m.states[queue]; !exists {
			continue
		}
		live, shown := m.views(ctx, queue)
		size := idleSize(live, shown)
		if size == nil {
			return nil
		}
		total += *size
		if shown != nil {
			total += shown.Forwarding
		}
	}
	return &total
}

// idleSize is nil for a queue with a reader, since AMQP does not count what a
// reader holds. shown, which may be nil, is the management API's view.
func idleSize(live *amqp.Queue, shown *management.Queue) *int {
	switch {
	case live == nil || live.Consumers > 0:
		return nil
	case shown == nil:
		return &live.Messages
	case live.Messages == 0 && shown.Unhealthy():
		return nil
	}
	return new(live.Messages + shown.Delayed)
}

// backlog counts what consumers hold too.
func backlog(live *amqp.Queue, shown *management.Queue) *int {
	switch {
	case live == nil || live.Consumers == 0:
		return idleSize(live, shown)
	case isCurrent(shown, live):
		return new(live.Messages + *shown.Unacked + shown.Delayed)
	case live.Messages >= largeBacklog:
		return &live.Messages
	}
	return nil
}

func inFlight(live *amqp.Queue, shown *management.Queue) *int {
	switch {
	case live == nil:
		return nil
	case live.Consumers == 0:
		return new(0)
	case isCurrent(shown, live):
		return shown.Unacked
	}
	return nil
}

// isCurrent is false for statistics that miss a consumer, or have it idle beside any sign of work.
func isCurrent(shown *management.Queue, live *amqp.Queue) bool {
	if shown == nil || shown.Unacked == nil || shown.Consumers != live.Consumers {
		return false
	}
	return *shown.Unacked > 0 || live.Messages == 0 && shown.UnackedBytes == 0
}
