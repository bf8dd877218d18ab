package faulttest

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// A promise is what one consumer must do.
type promise struct {
	consumer string
	// delays are the waits between attempts, so there is one attempt more.
	delays []time.Duration
	strict bool
	// countsReceives is set where every delivery is a new attempt, even after a crash.
	countsReceives bool
	// waitsOutOutages is set if the last attempt is repeated until others succeed.
	waitsOutOutages bool
}

func (p promise) maxAttempts() int { return len(p.delays) + 1 }

// A verdict gives the ids of the messages that broke each part of a promise.
type verdict struct {
	// These three count confirmed messages.
	published, handled, deadLettered int
	// duplicates counts each success or dead letter of a message beyond its first.
	duplicates int

	lost, wronglyDead, early, outOfOrder []int
}

func (v verdict) String() string {
	return fmt.Sprintf("published %d, handled %d, dead-lettered %d, lost %d, wrongly dead-lettered %d, early %d, out of order %d, duplicates %d (%.2f%%)",
		v.published, v.handled, v.deadLettered, len(v.lost), len(v.wronglyDead), len(v.early), len(v.outOfOrder),
		v.duplicates, 100*float64(v.duplicates)/float64(max(v.published, 1)))
}

// audit checks a run that has ended. A publish that failed may have been stored
// at any later time or never, so it can be neither lost nor out of order.
func (l *ledger) audit(p promise) verdict {
	v := verdict{published: len(l.confirmed), lost: l.owed(p.consumer)}
	lines := map[string][]int{} // the confirmed messages of each key, in order
	for _, id := range slices.Sorted(maps.Keys(l.offers)) {
		offer, h := l.offers[id], l.histories[subject{p.consumer, id}]
		successes, letters := h.count(handled), h.count(deadLettered)
		v.duplicates += max(successes+letters-1, 0)
		if _, earned := p.earnedDeadLetter(offer.behaviour, h); letters > 0 && !earned {
			v.wronglyDead = append(v.wronglyDead, id)
		}
		if p.retriedEarly(h, l.hastened[p.consumer]) {
			v.early = append(v.early, id)
		}
		if _, ok := l.confirmed[id]; !ok {
			continue
		}
		v.handled += min(successes, 1)
		v.deadLettered += min(letters, 1)
		lines[offer.key] = append(lines[offer.key], id)
	}
	if p.strict {
		for _, line := range lines {
			v.outOfOrder = slices.Concat(v.outOfOrder, l.overtakers(p, line), l.skippers(p, line))
		}
		slices.Sort(v.outOfOrder)
		v.outOfOrder = slices.Compact(v.outOfOrder)
	}
	return v
}

// miscounted returns the messages that have not added 1 to consumer's counter if they
// were handled, and 0 if not. added has each message's part of the counter.
func (l *ledger) miscounted(consumer string, added map[int]int) (ids []int) {
	for _, id := range slices.Sorted(maps.Keys(l.offers)) {
		h := l.histories[subject{consumer, id}]
		_, awaited := l.confirmed[id]
		// A call that was cut short may have committed, and a run does not wait for an unconfirmed message to come again.
		inDoubt := !awaited && h.count(began) > h.count(handled)+h.count(failed)
		if added[id] != min(h.count(handled), 1) && (!inDoubt || added[id] != 1) {
			ids = append(ids, id)
		}
	}
	return ids
}

// earnedDeadLetter returns when a message first earned a dead letter.
func (p promise) earnedDeadLetter(f behaviour, h history) (time.Time, bool) {
	return h.first(func(e entry) bool {
		return e.event == failed && (f == permanent || f == poison && e.attempt >= p.maxAttempts())
	})
}

// retriedEarly measures each attempt from the first failure of the one before.
// A duplicate delivery repeats an attempt's number, and may fail again while the
// retry of the first copy is rightly under way. An order to retry now ends the waits that have begun.
func (p promise) retriedEarly(h history, orders []time.Time) bool {
	return slices.ContainsFunc(h, func(e entry) bool {
		if e.event != began || e.attempt == 1 {
			return false
		}
		previous := e.attempt - 1
		// There a delivery that follows no confirmed retry is a duplicate, whatever its number.
		if p.countsReceives && !slices.ContainsFunc(h, isOfAttempt(scheduled, previous)) {
			return false
		}
		// A receive that led to no call has a number too. The wait is then that after the last call.
		for p.countsReceives && previous > 1 && !slices.ContainsFunc(h, isOfAttempt(began, previous)) {
			previous--
		}
		failure, found := h.first(isOfAttempt(failed, previous))
		if p.countsReceives && p.waitsOutOutages { // then each repeat has a higher number
			previous = min(previous, len(p.delays))
		}
		// A record's time is cut to the millisecond.
		ordered := slices.ContainsFunc(orders, func(at time.Time) bool { return failure.Truncate(time.Millisecond).Before(at) && at.Before(e.at) })
		return !found || previous > len(p.delays) || e.at.Sub(failure) < p.delays[previous-1] && !ordered
	})
}

// overtakers returns the messages of one key that first began before the one
// ahead of them had first ended.
func (l *ledger) overtakers(p promise, line []int) (ids []int) {
	for i, id := range line[1:] {
		start, started := l.histories[subject{p.consumer, id}].first(is(began))
		ahead := l.histories[subject{p.consumer, line[i]}]
		end, ended := ahead.first(is(handled))
		if !ended {
			end, ended = p.earnedDeadLetter(l.offers[line[i]].behaviour, ahead)
		}
		if started && (!ended || start.Before(end)) {
			ids = append(ids, id)
		}
	}
	return ids
}

// skippers returns the messages of one key that began with a gap before them. A
// replay may go back any distance, but must then come forward one by one: an old
// message that runs alone among newer ones would undo their work.
func (l *ledger) skippers(p promise, line []int) (ids []int) {
	type start struct {
		at    time.Time
		place int
	}
	var starts []start
	for place, id := range line {
		for _, e := range l.histories[subject{p.consumer, id}] {
			if e.event == began {
				starts = append(starts, start{e.at, place})
			}
		}
	}
	slices.SortFunc(starts, func(a, b start) int { return a.at.Compare(b.at) })
	for i := 1; i < len(starts); i++ {
		if starts[i].place > starts[i-1].place+1 {
			ids = append(ids, line[starts[i].place])
		}
	}
	return ids
}
