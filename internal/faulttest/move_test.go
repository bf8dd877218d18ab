package faulttest

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/deadletter"
)

// moveDelay is long enough for a retry to be still waiting when the next worker starts.
const moveDelay = 2 * time.Second

// The old broker has no provision and no management_url. On RabbitMQ no consumer is strict, so
// one takes that up as it moves to Kafka.
func TestAMoveToAnotherBrokerLosesNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		from, to func(*testing.T, tenancy) site
	}{
		"RabbitMQ to Kafka": {rabbitMQ, apacheKafka},
		"Kafka to SQS":      {apacheKafka, standardSQS},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newMove(t, c.from(t, shared), c.to(t, shared))
			m.leaveWorkOnTheOldBroker()
			m.switchOverUnderLoad()
			m.awaitOnlyDeadLetters()
			m.redriveToTheNewBroker()

			for _, c := range m.site.consumers {
				v := m.ledger.audit(c)
				// Neither the old broker nor the move promises any order.
				v.outOfOrder = slices.DeleteFunc(v.outOfOrder, m.isOnOldBroker)
				left, carried := m.carriedOver(c)
				fmt.Fprintf(t.Output(), "%s: %v; %d of %d waiting retries went on with their count\n", c.consumer, v, carried, left)
				m.assertNoneBroken(c, v)
				// The others began with a duplicate of an earlier attempt, which is allowed, and rare.
				assert.Greater(t, 2*carried, left, "retries that kept their count")
			}
		})
	}
}

// A move is a run that begins on one site and ends on another, by the steps of the manual.
type move struct {
	*run
	to site
	// operator has the config with drain_from.
	operator *brokers.Client
	// left is when the last worker with the old config had ended.
	left time.Time
	// lastOld is the highest id that each producer has published to the old broker.
	lastOld [producers]int
}

func newMove(t *testing.T, from, to site) *move {
	from.consumers = nil
	for i := range to.consumers {
		to.consumers[i].delays = []time.Duration{moveDelay, 2 * moveDelay}
		from.consumers = append(from.consumers, promise{consumer: to.consumers[i].consumer})
	}
	m := &move{run: newRun(t, from, load{keys: 100, failing: 0.2, work: 10 * time.Millisecond, batch: 3}), to: to}
	m.service.FirstDelay = moveDelay
	for _, p := range m.producers {
		p.publisher = m.publisher
	}
	return m
}

// leaveWorkOnTheOldBroker ends with no worker, and with the producers still publishing there.
func (m *move) leaveWorkOnTheOldBroker() {
	m.startWorker()
	m.startWorker()
	m.site, m.service.OldURL, m.service.Orderings = m.to, m.site.url, m.to.orderings()
	m.operator = m.openPublisher("operator")

	m.startPublishing()
	m.awaitStats("dead letters on the old broker", func(_ promise, s brokers.Stats) bool { return isPositive(s.Drain.DeadLetters) })
	m.await("retries that wait for their last attempt", func() bool {
		return !slices.ContainsFunc(m.site.consumers, func(c promise) bool {
			return !slices.ContainsFunc(m.ledger.owed(c.consumer), func(id int) bool {
				return slices.ContainsFunc(m.ledger.histories[subject{c.consumer, id}], isOfAttempt(scheduled, len(c.delays)))
			})
		})
	})
	m.terminateAll()
	m.left = time.Now()
	m.awaitConfirmed(30)
}

// switchOverUnderLoad kills a worker while each broker has a producer.
func (m *move) switchOverUnderLoad() {
	victim := m.startWorker()
	m.switchProducer(m.producers[0])
	m.await("the worker to be at work on both brokers", func() bool {
		own := victim.ledger()
		return !slices.ContainsFunc(m.site.consumers, func(c promise) bool {
			callsByBroker := map[bool]int{}
			for s := range own.histories {
				if s.consumer == c.consumer {
					callsByBroker[m.isOnOldBroker(s.id)]++
				}
			}
			return min(callsByBroker[true], callsByBroker[false]) < 20
		})
	})
	m.logf("SIGKILL to %s", victim.name)
	victim.kill()
	m.startWorker()
	m.startWorker()
	m.switchProducer(m.producers[1])
	m.awaitConfirmed(60)
	m.stopPublishing()
}

// switchProducer points p at the new broker, where it has other keys.
func (m *move) switchProducer(p *producer) {
	m.stopPublishing()
	m.logf("producer %d switches", p.number)
	m.lastOld[p.number] = p.made*producers + p.number
	p.publisher, p.firstKey = nil, m.load.keysOfProducer()
	m.startPublishing()
}

func (m *move) isOnOldBroker(id int) bool {
	return m.producers[id%producers].publisher != nil || id <= m.lastOld[id%producers]
}

func (m *move) awaitConfirmed(more int) {
	m.readLedger()
	target := len(m.ledger.confirmed) + more
	m.await("more publishes", func() bool { return len(m.ledger.confirmed) >= target })
}

// awaitOnlyDeadLetters leaves the workers running: the counts must come to be known all the same.
func (m *move) awaitOnlyDeadLetters() {
	// The slower the machine, the more has been published, so only a standstill is a hang.
	m.readLedger()
	for left := m.unfinished(); left > 0; left = m.unfinished() {
		m.await(fmt.Sprintf("the last call of any of %d messages, which may be lost", left), func() bool { return m.unfinished() < left })
	}
	m.awaitStats("no backlog and no retry on either broker", func(c promise, s brokers.Stats) bool {
		require.False(m, s.Drain.Empty, "the old broker still has dead letters")
		return isZero(s.Backlog) && isZero(s.Waiting) && s.DeadLetters != nil && *s.DeadLetters >= len(m.ledger.owed(c.consumer))
	})
}

// unfinished counts the confirmed messages that have neither succeeded nor earned a dead letter.
func (m *move) unfinished() (n int) {
	for _, c := range m.site.consumers {
		for _, id := range m.ledger.owed(c.consumer) {
			if _, earned := c.earnedDeadLetter(m.ledger.offers[id].behaviour, m.ledger.histories[subject{c.consumer, id}]); !earned {
				n++
			}
		}
	}
	return n
}

// redriveToTheNewBroker has a worker without drain_from, which a letter can reach in no other way.
// The ledger learns of each dead letter when it does.
func (m *move) redriveToTheNewBroker() {
	m.terminateAll()
	m.service.OldURL = ""
	m.startWorker()
	for _, c := range m.site.consumers {
		queue, err := m.operator.DeadLetters(c.consumer)
		require.NoError(m, err)
		all, err := deadletter.SelectAll(m.ctx, queue)
		require.NoError(m, err)
		_, err = deadletter.Redrive(m.ctx, all, queue, deadletter.RedriveOptions{})
		require.NoError(m, err)
	}
	m.awaitStats("every letter to be handled, and nothing to be left on the old broker", func(c promise, s brokers.Stats) bool {
		return s.Drain.Empty && isZero(s.DeadLetters) && len(m.ledger.owed(c.consumer)) == 0
	})
	m.terminateAll()
	m.readLedger()
}

func (m *move) awaitStats(what string, hold func(promise, brokers.Stats) bool) {
	for _, c := range m.site.consumers {
		m.await(what, func() bool {
			stats, err := m.operator.Stats(m.ctx, c.consumer)
			require.NoError(m, err)
			return hold(c, stats)
		})
	}
}

func isZero(count *int) bool     { return count != nil && *count == 0 }
func isPositive(count *int) bool { return count != nil && *count > 0 }

// carriedOver counts the retries that the old workers left, and those of them whose next call was the next attempt.
func (m *move) carriedOver(c promise) (left, carried int) {
	for id := range m.ledger.confirmed {
		var due int
		var next entry
		for _, e := range m.ledger.histories[subject{c.consumer, id}] {
			switch {
			case e.event == scheduled && e.at.Before(m.left):
				due = max(due, e.attempt+1)
			case e.event == began && e.at.After(m.left) && (next.event == "" || e.at.Before(next.at)):
				next = e
			}
		}
		if due > 0 && next.event != "" {
			left++
			if next.attempt == due {
				carried++
			}
		}
	}
	return left, carried
}
