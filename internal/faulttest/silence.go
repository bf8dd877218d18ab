package faulttest

import (
	"maps"
	"slices"
	"time"
)

// A span is a stretch of time.
type span struct{ from, to time.Time }

func (s span) length() time.Duration { return s.to.Sub(s.from) }

func longer(a, b span) span {
	if b.length() > a.length() {
		return b
	}
	return a
}

// longestSilence returns the longest span in which a consumer was owed a confirmed
// message and began no call. What it never finished is owed until end.
func (l *ledger) longestSilence(p promise, end time.Time) (longest span) {
	// A step that does not change what is owed is a call.
	type step struct {
		at     time.Time
		change int
	}
	var steps []step
	for id, offer := range l.offers {
		h := l.histories[subject{p.consumer, id}]
		for _, e := range h {
			if e.event == began {
				steps = append(steps, step{at: e.at})
			}
		}
		// A dead letter's entry tells when it was found, which may be long after it was written.
		finish, finished := h.first(is(handled))
		if !finished {
			finish, finished = p.earnedDeadLetter(offer.behaviour, h)
		}
		if !finished {
			finish = end
		}
		if stored, ok := l.confirmed[id]; ok && stored.Before(finish) {
			steps = append(steps, step{stored, 1}, step{finish, -1})
		}
	}
	slices.SortFunc(steps, func(a, b step) int { return a.at.Compare(b.at) })

	var since time.Time
	owed := 0
	for _, s := range steps {
		if owed > 0 {
			longest = longer(longest, span{since, s.at})
		}
		if owed == 0 || s.change == 0 {
			since = s.at
		}
		owed += s.change
	}
	return longest
}

// longestPublishGap returns the longest part of window in which no publish was confirmed.
func (l *ledger) longestPublishGap(window span) span {
	return longestGap(slices.Collect(maps.Values(l.confirmed)), window)
}

// longestDeliveryGap returns the longest part of window in which no message with
// one of keys reached a consumer for the first time. Unlike a silence, it also
// grows while the publisher is stuck, and a replay does not end it.
func (l *ledger) longestDeliveryGap(consumer string, window span, keys ...string) span {
	var times []time.Time
	for id, offer := range l.offers {
		if at, ok := l.histories[subject{consumer, id}].first(is(began)); ok && slices.Contains(keys, offer.key) {
			times = append(times, at)
		}
	}
	return longestGap(times, window)
}

func longestGap(times []time.Time, window span) (longest span) {
	slices.SortFunc(times, time.Time.Compare)
	since := window.from
	for _, at := range times {
		if at.After(window.from) && at.Before(window.to) {
			longest, since = longer(longest, span{since, at}), at
		}
	}
	return longer(longest, span{since, window.to})
}

// unconfirmed lists the messages whose publish failed, or has yet to return.
func (l *ledger) unconfirmed() (ids []int) {
	for id := range l.offers {
		if _, ok := l.confirmed[id]; !ok {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// confirmedWithin returns those of ids whose publish succeeded within limit.
func (l *ledger) confirmedWithin(limit time.Duration, ids []int) []int {
	return slices.DeleteFunc(slices.Clone(ids), func(id int) bool {
		at, ok := l.confirmed[id]
		return !ok || at.Sub(l.offers[id].at) > limit
	})
}
