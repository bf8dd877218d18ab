package faulttest

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/deadletter"
)

const pausedLine, resumedLine = "paused by an operator", "the operator's pause has ended"

// steer gives an order for each consumer, and repeats it while the broker recovers from an earlier fault.
func (r *run) steer(what string, order func(client *brokers.Client, c promise) error) {
	if r.operator == nil {
		operating, _ := r.connect("operator")
		client, err := operating.open(r.ctx, r.createLog("operator"), brokers.WithLazyConnect())
		require.NoError(r, err)
		r.Cleanup(func() { require.NoError(r, client.Close()) })
		r.operator = client
	}
	for _, c := range r.site.consumers {
		r.await("an order to "+what, func() bool {
			err := order(r.operator, c)
			r.logf("%s %s: %v", what, c.consumer, err)
			return err == nil
		})
	}
}

// pause returns once every worker has obeyed.
func (r *run) pause() {
	r.steer("pause", func(client *brokers.Client, c promise) error {
		_, err := client.Pause(r.ctx, c.consumer, time.Hour, "ana", "a test")
		return err
	})
	r.await("the workers to pause", func() bool {
		return !slices.ContainsFunc(r.workers, func(w *worker) bool {
			log := w.log()
			return strings.Count(log, pausedLine)-strings.Count(log, resumedLine) < len(r.site.consumers)
		})
	})
}

func (r *run) resume() {
	r.steer("resume", func(client *brokers.Client, c promise) error { return client.Resume(r.ctx, c.consumer) })
}

func (r *run) retryNow() {
	r.steer("retry now", func(client *brokers.Client, c promise) error {
		waiting, err := client.Waiting(c.consumer)
		require.NoError(r, err)
		until := time.Now()
		r.entries.note(entry{event: hastened, consumer: c.consumer})
		err = waiting.RetryNow(r.ctx, deadletter.Filter{Until: until})
		if errors.Is(err, deadletter.ErrIncomplete) { // a worker is cut off from its notes
			return nil
		}
		return err
	})
}

func (r *run) steeringFaults() []fault {
	faults := []fault{{"a pause outlasts the lease and a worker", 1, func(r *run) {
		r.pause()
		r.anyWorker().kill()
		w := r.startWorker()
		r.sleepBetween(lease+time.Second, lease+2*time.Second)
		assert.Zero(r, w.ledger().calls, "%s began paused", w.name)
		r.resume()
	}}}
	if !r.site.consumers[0].countsReceives {
		faults = append(faults, fault{"retry now", 2, (*run).retryNow})
	}
	return faults
}

// The pause catches the first worker with calls under way, and with more messages in its hands.
func TestKillsDuringAPauseCostNothing(t *testing.T) {
	onEverySite(t, load{keys: manyKeys}, func(r *run) {
		r.service.Consumer.Concurrency, r.service.Pace = 4, time.Second
		r.publishBacklog(150)
		all := []*worker{r.startAtFullSpeed()}
		r.pause()
		r.service.Pace = 0
		time.Sleep(lease)
		r.readLedger()
		calls := r.ledger.calls
		for range 4 {
			r.workers[0].kill()
			all = append(all, r.startWorker())
			time.Sleep(lease + time.Second)
		}
		r.readLedger()
		assert.Equal(r, calls, r.ledger.calls)

		r.resume()
		r.drain(waitLimit)
		for _, w := range all {
			assert.NotContains(r, w.log(), "is a suspect")
		}
	})
}

func TestRetryNowOutlastsAKill(t *testing.T) {
	t.Parallel()
	for name, site := range map[string]func(*testing.T, tenancy) site{"Kafka": apacheKafka, "RabbitMQ": rabbitMQ} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const count = 60
			r := newRun(t, site(t, shared), load{keys: manyKeys, failing: 1, behaviours: []behaviour{flaky}})
			r.service.FirstDelay = 2 * time.Minute // longer than waitLimit
			for i := range r.site.consumers {
				r.site.consumers[i].delays = []time.Duration{r.service.FirstDelay, 2 * r.service.FirstDelay}
			}
			r.publishBacklog(count)
			r.startWorker()
			for attempt := range len(delays) {
				r.await("every message to wait", func() bool {
					return !slices.ContainsFunc(r.site.consumers, func(c promise) bool { return r.ledger.waitingAfter(c.consumer, attempt+1) < count })
				})
				r.retryNow()
				r.workers[0].kill()
				r.startWorker()
			}
			r.drain(waitLimit)
			for i, v := range r.finish() {
				r.assertNoneBroken(r.site.consumers[i], v)
				assert.Equal(t, count, v.handled)
			}
		})
	}
}

// waitingAfter counts the messages whose retry of that attempt the broker has confirmed.
func (l *ledger) waitingAfter(consumer string, attempt int) (n int) {
	for s, h := range l.histories {
		if s.consumer == consumer && slices.ContainsFunc(h, isOfAttempt(scheduled, attempt)) {
			n++
		}
	}
	return n
}
