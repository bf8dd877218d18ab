package faulttest

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/internal/wait"
)

// manyKeys is so many that no two messages of a run are likely to share one.
const manyKeys = 1 << 30

// onEverySite runs an incident, lets the workers finish, and has the ledger check it.
func onEverySite(t *testing.T, ld load, incident func(*run)) {
	t.Parallel()
	sites := map[string]func(*testing.T, tenancy) site{"classic": classicRabbitMQ}
	for _, target := range targets {
		sites[target.name] = target.site
	}
	for name, site := range sites {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRun(t, site(t, shared), ld)
			incident(r)
			r.drain(waitLimit)
			for i, v := range r.finish() {
				t.Log(v)
				r.assertNoneBroken(r.site.consumers[i], v)
			}
		})
	}
}

// startAtFullSpeed returns once each of the new worker's consumers has filled its concurrency.
func (r *run) startAtFullSpeed() *worker {
	w := r.startWorker()
	r.await(w.name+" to run at full speed", func() bool {
		own := w.ledger()
		return !slices.ContainsFunc(r.site.consumers, func(c promise) bool { return own.peak(c.consumer) < r.service.Consumer.Concurrency })
	})
	return w
}

// No call ends before its worker is stopped, so the backlog lasts and the same messages keep coming back.
func TestRollingRestartsCostNothing(t *testing.T) {
	onEverySite(t, load{keys: manyKeys}, func(r *run) {
		r.service.Consumer.Concurrency, r.service.Pace = 4, time.Hour
		r.publishBacklog(r.site.backlog)
		var all []*worker
		for i := range 3 + 10 {
			if i >= 3 {
				r.workers[0].terminate()
			}
			all = append(all, r.startAtFullSpeed())
		}
		r.service.Pace = 0
		for range 3 {
			r.workers[0].terminate()
			all = append(all, r.startWorker())
		}
		r.drain(waitLimit)
		for _, w := range all {
			assert.NotContains(r, w.log(), "is a suspect")
		}
	})
}

func TestHungCallsHoldUpNothingForGood(t *testing.T) {
	onEverySite(t, load{failing: 0.1, behaviours: []behaviour{hanging}, work: time.Millisecond}, func(r *run) {
		r.service.Consumer.Timeout = 4 * time.Second
		r.publishBacklog(200)
		w := r.startWorker()
		r.drain(waitLimit)
		assert.Contains(r, w.log(), "abandoned")
	})
}

// Each worker is killed at the same age, as by a failing liveness check, before any call can end.
func TestAnUnrelatedCrashLoopDeadLettersNothing(t *testing.T) {
	onEverySite(t, load{keys: manyKeys}, func(r *run) {
		r.service.Consumer.Concurrency, r.service.Pace = 4, time.Hour
		r.publishBacklog(100)
		for killedAtWork := 0; killedAtWork < 6; {
			require.Less(r, r.started, 20, "too few workers subscribe before they are killed")
			w := r.launchWorker() // its age must not depend on how soon the broker answers
			time.Sleep(lease + 3*time.Second)
			if wait.IsClosed(w.subscribed) {
				killedAtWork++
			}
			w.kill()
		}
		r.service.Pace = 200 * time.Millisecond
		w := r.startAtFullSpeed()
		r.drain(waitLimit)
		assert.NotContains(r, w.log(), "running a message alone")
	})
}

func TestARunOfBadMessagesHoldsUpNoHealthyOne(t *testing.T) {
	onEverySite(t, load{keys: manyKeys, failing: 1, behaviours: []behaviour{poison}}, func(r *run) {
		r.service.Consumer.Outage = &brokers.OutageConfig{}
		for i := range r.site.consumers {
			r.site.consumers[i].waitsOutOutages = true
		}
		r.publishBacklog(r.site.backlog / 2)
		r.load.failing = 0
		r.publishBacklog(r.site.backlog / 2)
		w := r.startWorker()
		owes := func(f behaviour) bool {
			return slices.ContainsFunc(r.site.consumers, func(c promise) bool {
				return slices.ContainsFunc(r.ledger.owed(c.consumer), func(id int) bool { return r.ledger.offers[id].behaviour == f })
			})
		}
		r.await("the healthy messages to be handled", func() bool { return !owes(healthy) })
		assert.Contains(r, w.log(), "pausing")

		// A message is dead-lettered only while others succeed.
		r.await("the bad messages to be dead-lettered", func() bool {
			r.publishBacklog(10)
			r.collectLetters()
			return !owes(poison)
		})
	})
}
