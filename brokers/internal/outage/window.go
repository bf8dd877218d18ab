package outage

import (
	"slices"
	"time"
)

const (
	// windowSuccesses is more than one, since some messages need nothing of the downstream.
	windowSuccesses = 3
	// failuresToPause is how many failures in the window, of those that count, make a pause.
	failuresToPause = 15
	// The downstream is in doubt once the window has failureLimit failures of any
	// kind, or streakLimit since the last success.
	failureLimit, streakLimit = 18, 3
)

// window has the results since the third-latest success. Its failures are those
// that may not be the message's own, each entered once between two successes.
type window struct {
	// streaks has the latest last.
	streaks [windowSuccesses]streak
	// lastSuccess is when the latest-begun attempt that succeeded began.
	lastSuccess time.Time
}

// streak is a success and the failures that followed it.
type streak struct {
	began    time.Time
	failures []failure
}

type failure struct {
	id             string
	countsForPause bool
}

func (w *window) latest() *streak { return &w.streaks[windowSuccesses-1] }

func (w *window) addSuccess(began time.Time) {
	reused := w.streaks[0].failures[:0]
	copy(w.streaks[:], w.streaks[1:])
	*w.latest() = streak{began, reused}
	if began.After(w.lastSuccess) {
		w.lastSuccess = began
	}
}

func (w *window) addFailure(id string, countsForPause bool) {
	latest := w.latest()
	known := slices.ContainsFunc(latest.failures, func(f failure) bool { return f.id == id })
	countsForPause = countsForPause && w.count(func(f failure) bool { return f == failure{id, true} }) == 0
	if !known && (countsForPause || len(latest.failures) < failureLimit) {
		latest.failures = append(latest.failures, failure{id, countsForPause})
	}
}

// othersSucceedSince reports whether the downstream has been seen to work since then, and still seems to.
func (w *window) othersSucceedSince(since time.Time) bool {
	for _, s := range w.streaks {
		if !s.began.After(since) {
			return false
		}
	}
	return len(w.latest().failures) < streakLimit && w.count(func(failure) bool { return true }) < failureLimit
}

func (w *window) callsForPause() bool {
	return w.count(func(f failure) bool { return f.countsForPause }) >= failuresToPause
}

// discountFailures keeps those that led to one pause from leading to another.
func (w *window) discountFailures() {
	for _, s := range w.streaks {
		for i := range s.failures {
			s.failures[i].countsForPause = false
		}
	}
}

func (w *window) count(matches func(failure) bool) (n int) {
	for _, s := range w.streaks {
		for _, f := range s.failures {
			if matches(f) {
				n++
			}
		}
	}
	return n
}
