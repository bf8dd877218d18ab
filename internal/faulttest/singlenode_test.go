package faulttest

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

var soak = flag.Bool("soak", false, "give TestFaults its full size, and run TestClusterSoak")

// A size with no faults has one of each kind.
type size struct {
	messages, faults int
	load             load
}

var (
	short     = size{messages: 1000, load: load{failing: 0.1, work: 40 * time.Millisecond}}
	long      = size{messages: 200_000, faults: 100, load: load{keys: 500, failing: 0.025, work: 10 * time.Millisecond}}
	longOnSQS = size{messages: 5000, faults: 30, load: short.load}
)

var targets = []struct {
	name string
	site func(*testing.T, tenancy) site
	soak size
}{
	{"Kafka", apacheKafka, long},
	{"RabbitMQ", rabbitMQ, long},
	{"SQS", standardSQS, longOnSQS},
	{"FIFO", fifoSQS, longOnSQS},
}

func TestFaults(t *testing.T) {
	t.Parallel()
	for _, target := range targets {
		t.Run(target.name, func(t *testing.T) {
			t.Parallel()
			size := short
			if *soak {
				size = target.soak
			}
			r, start := newRun(t, target.site(t, private), size.load), time.Now()
			if !*soak {
				r.createCounter()
				r.killBetweenCommitAndAck()
			}
			before := len(r.ledger.confirmed)
			for range 3 {
				r.startWorker()
			}
			faults := r.plan(slices.Concat(commonFaults, r.steeringFaults(), r.site.faults), size.faults)
			for i, f := range faults {
				calls := r.ledger.calls
				r.publishDuring((size.messages+i)/len(faults), func() {
					r.await("the workers to be at work", func() bool { return r.ledger.calls > calls })
					r.sleepBetween(0, 500*time.Millisecond)
					r.logf("fault %d: %s", i+1, f.name)
					f.inject(r)
				})
			}
			r.drain(waitLimit)
			if !*soak {
				r.await("a committed message to come again", func() bool { return r.everyConsumerHas(skipped) })
			}

			for i, v := range r.finish() {
				c := r.site.consumers[i]
				fmt.Fprintf(t.Output(), "%s, %s: seed %d, %d faults in %s: %v\n", target.name, c.consumer, *seed, len(faults), time.Since(start).Round(time.Second), v)
				r.assertNoneBroken(c, v)
				assert.Equal(t, before+size.messages, v.published)
				assert.Positive(t, v.deadLettered)
				if !*soak {
					r.assertCountedOnce(c, v)
				}
			}
		})
	}
}

func TestAnOrdinaryKillDeadLettersNothing(t *testing.T) {
	t.Parallel()
	for _, target := range targets {
		t.Run(target.name, func(t *testing.T) {
			t.Parallel()
			r := newRun(t, target.site(t, shared), load{work: 100 * time.Millisecond})
			victim := r.startWorker()
			var killed time.Time
			r.publishDuring(120, func() {
				r.await("the worker to be at work", func() bool { return r.ledger.calls >= 40 })
				victim.kill()
				killed = time.Now()
				r.startWorker()
			})
			for range 2 {
				r.publishDuring(120, func() {})
			}
			r.drain(waitLimit)

			for i, v := range r.finish() {
				c := r.site.consumers[i]
				t.Logf("%s: caught up %s after the kill, with a lease of %s", c.consumer, r.caughtUp(c, killed).Round(100*time.Millisecond), lease)
				r.assertNoneBroken(c, v)
				assert.Zero(t, v.deadLettered)
				assert.Equal(t, 360, v.handled)
			}
		})
	}
}

// caughtUp returns how long after since the last message was handled that had
// waited on the broker for over a second.
func (r *run) caughtUp(c promise, since time.Time) (took time.Duration) {
	for id, stored := range r.ledger.confirmed {
		if at, ok := r.ledger.histories[subject{c.consumer, id}].first(is(handled)); ok && at.Sub(stored) > time.Second {
			took = max(took, at.Sub(since))
		}
	}
	return took
}
