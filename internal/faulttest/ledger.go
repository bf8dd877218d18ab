package faulttest

import (
	"slices"
	"time"
)

// A ledger sorts entries by message. They may be entered in any order.
type ledger struct {
	offers    map[int]entry
	confirmed map[int]time.Time
	histories map[subject]history
	// hastened has each consumer's orders to retry now.
	hastened map[string][]time.Time
	// calls counts the handler calls that have begun.
	calls int
	// read is how many bytes of each entry file have been entered.
	read map[string]int64
}

// A subject is one message as one consumer sees it.
type subject struct {
	consumer string
	id       int
}

func newLedger() *ledger {
	return &ledger{
		offers: map[int]entry{}, confirmed: map[int]time.Time{}, histories: map[subject]history{}, hastened: map[string][]time.Time{}, read: map[string]int64{},
	}
}

func (l *ledger) enter(e entry) {
	switch e.event {
	case offered:
		l.offers[e.id] = e
	case confirmed:
		l.confirmed[e.id] = e.at
	case hastened:
		l.hastened[e.consumer] = append(l.hastened[e.consumer], e.at)
	default:
		s := subject{e.consumer, e.id}
		l.histories[s] = append(l.histories[s], e)
		if e.event == began {
			l.calls++
		}
	}
}

// owed lists the confirmed messages that consumer has neither handled nor dead-lettered.
func (l *ledger) owed(consumer string) (ids []int) {
	for id := range l.confirmed {
		if h := l.histories[subject{consumer, id}]; h.count(handled) == 0 && h.count(deadLettered) == 0 {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// total counts one event in all of consumer's histories.
func (l *ledger) total(consumer string, what event) (n int) {
	for s, h := range l.histories {
		if s.consumer == consumer {
			n += h.count(what)
		}
	}
	return n
}

// handledSince reports whether consumer has handled a message that was offered after since, and that matches.
func (l *ledger) handledSince(consumer string, since time.Time, matches func(offer entry) bool) bool {
	for id, offer := range l.offers {
		if offer.at.After(since) && matches(offer) && l.histories[subject{consumer, id}].count(handled) > 0 {
			return true
		}
	}
	return false
}

// peak returns the most calls of consumer's handler that have run at once.
func (l *ledger) peak(consumer string) (most int) {
	var entries []entry
	for s, h := range l.histories {
		if s.consumer == consumer {
			entries = append(entries, h...)
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return a.at.Compare(b.at) })
	running := 0
	for _, e := range entries {
		running += map[event]int{began: 1, handled: -1, failed: -1, interrupted: -1}[e.event]
		most = max(most, running)
	}
	return most
}

// A history holds the entries of one subject.
type history []entry

func (h history) count(what event) (n int) {
	for _, e := range h {
		if e.event == what {
			n++
		}
	}
	return n
}

// first returns when the earliest entry that matches was made.
func (h history) first(matches func(entry) bool) (at time.Time, found bool) {
	for _, e := range h {
		if matches(e) && (!found || e.at.Before(at)) {
			at, found = e.at, true
		}
	}
	return at, found
}

func is(what event) func(entry) bool {
	return func(e entry) bool { return e.event == what }
}

func isOfAttempt(what event, attempt int) func(entry) bool {
	return func(e entry) bool { return e.event == what && e.attempt == attempt }
}
