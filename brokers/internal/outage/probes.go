package outage

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/internal/wait"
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
	// failureLife is how long a failure keeps a message out of the search.
	failureLife = time.Hour

	// Those that have failed make room for the search by waiting on the broker. The
	// wait grows with the pause, and by waitPerMessage so as to bound the writes.
	shortestWait, longestWait = 2 * time.Second, 20 * time.Second
	waitPerMessage, waitLimit = 5 * time.Millisecond, driver.LongestOutageWait
)

// Pause is a time in which a consumer makes only the calls that may end it.
type Pause struct {
	running            context.Context
	began, lastSuccess time.Time
	// searching is closed when the search begins.
	searching, ended chan struct{}
	// probes lets through the message that has waited longest, and firstCalls one that has not failed.
	probes, firstCalls chan struct{}
	// searched counts the first calls, and kept the messages that are kept at hand as probes.
	searched, kept atomic.Int64
}

func newPause(running context.Context, lastSuccess time.Time) *Pause {
	return &Pause{
		running: running, began: time.Now(), lastSuccess: lastSuccess,
		searching: make(chan struct{}), ended: make(chan struct{}), probes: make(chan struct{}), firstCalls: make(chan struct{}),
	}
}

// Verdict is what a pause makes of a message.
type Verdict int

// The verdicts.
const (
	// Resumed means that the pause is over.
	Resumed Verdict = iota
	// Probe means that the message is to run, and spend no attempt.
	Probe
	// MakeRoom means that it must leave its worker to a message that has not failed.
	MakeRoom
	// Interrupted means that it was lost, or the subscription is stopping.
	Interrupted
)

// Admit waits for the verdict on a message, which last failed at failedAt or, if that is zero, never.
func (p *Pause) Admit(failedAt time.Time, lost <-chan struct{}) Verdict {
	firstCalls, makeRoom := p.firstCalls, chan struct{}(nil)
	if failedAt.After(p.lastSuccess) && time.Since(failedAt) < failureLife {
		firstCalls, makeRoom = nil, p.searching
	}
	return p.await(firstCalls, makeRoom, lost)
}

// AwaitProbe waits for the verdict on a message that has made room already.
func (p *Pause) AwaitProbe(lost <-chan struct{}) Verdict { return p.await(nil, nil, lost) }

func (p *Pause) await(firstCalls, makeRoom, lost <-chan struct{}) Verdict {
	select {
	case <-p.ended:
		return Resumed
	case <-p.probes:
		return Probe
	case <-firstCalls:
		return Probe
	case <-makeRoom:
		return MakeRoom
	case <-lost:
		return Interrupted
	case <-p.running.Done():
		return Interrupted
	}
}

// NeedsProbes reports whether too few messages are kept at hand for a round of probes.
func (p *Pause) NeedsProbes() bool { return p.kept.Load() < mostProbes }

// Keep counts a message as at hand, until done is called.
func (p *Pause) Keep() (done func()) {
	p.kept.Add(1)
	return func() { p.kept.Add(-1) }
}

// BrokerWait is how long a message that is not kept at hand should wait on the broker.
func (p *Pause) BrokerWait() time.Duration {
	byAge := min(max(time.Since(p.began)/4, shortestWait), longestWait)
	byCount := min(time.Duration(p.searched.Load())*waitPerMessage, waitLimit)
	longest := max(byAge, byCount)
	return longest - rand.N(longest/4)
}

// probe lets messages through, with backoff, until the pause ends. It reports
// whether limit has passed first.
func (p *Pause) probe(limit time.Duration, concurrency int) (expired bool) {
	deadline := time.After(limit)
	var offer chan<- struct{}
	nextRound := time.After(probing.Delay(1))
	for round, size, left := 1, 1, 0; ; {
		select {
		case <-nextRound:
			if round > singleProbes {
				size = min(2*size, mostProbes, concurrency)
			}
			round++
			offer, left, nextRound = p.probes, size, time.After(probing.Delay(round))
		case offer <- struct{}{}:
			left--
			if left == 0 {
				offer = nil
			}
		case <-deadline:
			return true
		case <-p.ended:
			return false
		case <-p.running.Done():
			return false
		}
	}
}

// search lets through the messages that have not failed, until the pause ends.
func (p *Pause) search(from time.Time) {
	if !wait.SleepUnless(p.running, time.Until(from), p.ended) {
		return
	}
	close(p.searching)
	for {
		select {
		case p.firstCalls <- struct{}{}:
		case <-p.ended:
			return
		case <-p.running.Done():
			return
		}
		searched := p.searched.Add(1)
		if searched >= searchReach && !wait.SleepUnless(p.running, searchGap, p.ended) {
			return
		}
	}
}
