package brokers

import (
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/mulligan/mulligan/retry"
)

// probing lets a consumer resume soon after the recovery, even if its next few
// probes are poison.
var probing = retry.Policy{InitialDelay: 250 * time.Millisecond, Multiplier: 2, MaxDelay: 4 * time.Second, Jitter: 0.2}

const (
	// Once the probes are furthest apart, each round has twice as many.
	singleProbes, mostProbes = 5, 16

	// A run of bad messages looks like an outage until a healthy one is tried. So
	// from searchAfter on, each message that has not failed gets one call: the first
	// searchReach at full speed, and the rest searchGap apart. Pauses that are less
	// than searchAfter apart count as one, or each healthy message among the bad would cost that wait.
	searchAfter = 10 * time.Second
	searchReach = 1 << 14
	searchGap   = 30 * time.Millisecond
	// failureLife is how long a failure excuses a message from the search.
	failureLife = time.Hour

	// Those that have failed make room for the search by waiting on the broker. The
	// wait grows with the pause, and by waitPerMessage so as to bound the writes.
	shortestWait, longestWait = 2 * time.Second, 20 * time.Second
	waitPerMessage, waitLimit = 5 * time.Millisecond, 5 * time.Minute
)

// pause is one spell in which a consumer makes only the calls that may end it.
type pause struct {
	sub   *subscription
	began time.Time
	// searching is closed when the search begins.
	searching, ended chan struct{}
	// probes lets through the job that has waited longest, and firstCalls one that has not failed.
	probes, firstCalls chan struct{}
	// searched counts the first calls, and kept the jobs that are kept at hand as probes.
	searched, kept atomic.Int64
}

func newPause(sub *subscription) *pause {
	return &pause{
		sub: sub, began: time.Now(),
		searching: make(chan struct{}), ended: make(chan struct{}), probes: make(chan struct{}), firstCalls: make(chan struct{}),
	}
}

// admit waits, on j's worker, until j may run or must make room.
func (p *pause) admit(j *job, hasFailed bool) (_ outcome, admitted bool) {
	firstCalls, makeRoom := p.firstCalls, chan struct{}(nil)
	if hasFailed {
		firstCalls, makeRoom = nil, p.searching
	}
	select {
	case <-p.ended:
	case <-p.probes:
		j.probe = true
	case <-firstCalls:
		j.probe = true
	case <-makeRoom:
		p.makeRoom(j)
		return deferred, false
	case <-j.Lost():
		return interrupted, false
	case <-p.sub.running.Done():
		return interrupted, false
	}
	return handled, true
}

// makeRoom takes a job that has failed off its worker, with no call.
func (p *pause) makeRoom(j *job) {
	s := p.sub
	_, keepsKey := s.holder(j)
	switch {
	case keepsKey:
		s.schedule.park()
		s.errands.Go(func() {
			p.awaitProbe(j)
			s.schedule.unpark(j)
		})
	case p.kept.Load() < mostProbes || j.envelope.Last || j.envelope.FewDeliveriesLeft:
		p.kept.Add(1)
		s.schedule.stepAside(j)
		s.errands.Go(func() {
			p.awaitProbe(j)
			p.kept.Add(-1)
			s.schedule.resume(j)
		})
	default:
		s.openAccount(j).RetryAt = time.Now().Add(p.brokerWait()).UTC().Truncate(time.Millisecond)
		s.writeAside(j, func(j *job) { s.reschedule(j, func() {}) })
	}
}

// awaitProbe also returns if j is interrupted, which a worker then finds.
func (p *pause) awaitProbe(j *job) {
	select {
	case <-p.probes:
		j.cleared, j.probe = true, true
	case <-p.ended:
	case <-j.Lost():
	case <-p.sub.running.Done():
	}
}

func (p *pause) brokerWait() time.Duration {
	byAge := min(max(time.Since(p.began)/4, shortestWait), longestWait)
	byCount := min(time.Duration(p.searched.Load())*waitPerMessage, waitLimit)
	longest := max(byAge, byCount)
	return longest - rand.N(longest/4)
}

// probe lets jobs through, with backoff, until the pause ends. It reports whether
// limit has passed first.
func (p *pause) probe(limit time.Duration) (expired bool) {
	deadline := time.After(limit)
	var offer chan<- struct{}
	wait := time.After(probing.Delay(1))
	for round, size, left := 1, 1, 0; ; {
		select {
		case <-wait:
			if round > singleProbes {
				size = min(2*size, mostProbes, p.sub.route.Concurrency)
			}
			round++
			offer, left, wait = p.probes, size, time.After(probing.Delay(round))
		case offer <- struct{}{}:
			if left--; left == 0 {
				offer = nil
			}
		case <-deadline:
			return true
		case <-p.ended:
			return false
		case <-p.sub.running.Done():
			return false
		}
	}
}

// search lets through the jobs that have not failed, until the pause ends.
func (p *pause) search(from time.Time) {
	s := p.sub
	if !s.sleep(time.Until(from), p.ended) {
		return
	}
	close(p.searching)
	for {
		select {
		case p.firstCalls <- struct{}{}:
		case <-p.ended:
			return
		case <-s.running.Done():
			return
		}
		if p.searched.Add(1) >= searchReach && !s.sleep(searchGap, p.ended) {
			return
		}
	}
}

// failedLately reports whether j has failed with no success of any message since.
func (j *job) failedLately(lastSuccess time.Time) bool {
	if j.envelope.Spent > 0 {
		return true // the broker does not say when
	}
	if j.failingSince().IsZero() {
		return false
	}
	failedAt := j.account.FailedAt.Add(time.Millisecond) // stored times are rounded down
	return failedAt.After(lastSuccess) && time.Since(failedAt) < failureLife
}
