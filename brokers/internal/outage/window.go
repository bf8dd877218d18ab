package outage

import (
	"slices"
	"time"
)

const (
	// windowSuccesses is more than one, since some messages need nothing of the downstream.
	windowSuccesses = 3
	// failureLimit is how many failures in the window look like an outage.
	failureLimit = 15
	// streakLimit is how many failures since the last success may be the start of one.
	streakLimit = 3
)

// window has the results since the third-latest success. Its failures are those
// that may not be the message's own, each entered once between two successes.
type window struct {
	// failures has those that followed each of the successes, latest last.
	failures [windowSuccesses][]failure
	// began has when the latest-begun successes began, earliest first.
	began [windowSuccesses]time.Time
}

type failure struct {
	id string
	// fresh is set if it counts towards a pause.
	fresh bool
}

func (w *window) addSuccess(began time.Time) {
	reused := w.failures[0][:0]
	copy(w.failures[:], w.failures[1:])
	w.failures[windowSuccesses-1] = reused

	if began.After(w.began[0]) {
		w.began[0] = began
		slices.SortFunc(w.began[:], time.Time.Compare)
	}
}

func (w *window) addFailure(id string, fresh bool) {
	streak := &w.failures[windowSuccesses-1]
	known := slices.ContainsFunc(*streak, func(f failure) bool { return f.id == id })
	fresh = fresh && w.count(func(f failure) bool { return f.fresh && f.id == id }) == 0
	if !known && (fresh || len(*streak) < failureLimit) {
		*streak = append(*streak, failure{id, fresh})
	}
}

// lastSuccess is when the latest attempt that succeeded began.
func (w *window) lastSuccess() time.Time { return w.began[windowSuccesses-1] }

// othersSucceedSince reports whether the downstream has been seen to work since then, and still seems to.
func (w *window) othersSucceedSince(since time.Time) bool {
	return w.began[0].After(since) &&
		len(w.failures[windowSuccesses-1]) < streakLimit &&
		w.count(func(failure) bool { return true }) < failureLimit
}

func (w *window) callsForPause() bool {
	return w.count(func(f failure) bool { return f.fresh }) >= failureLimit
}

// ageFailures keeps those that led to one pause from leading to another.
func (w *window) ageFailures() {
	for _, failures := range w.failures {
		for i := range failures {
			failures[i].fresh = false
		}
	}
}

func (w *window) count(matches func(failure) bool) (n int) {
	for _, failures := range w.failures {
		for _, f := range failures {
			if matches(f) {
				n++
			}
		}
	}
	return n
}
