package faulttest

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func storedAt(ms int64, id int, key string, f behaviour) []entry {
	return append(offer(id, key, f), entry{at: time.UnixMilli(ms), event: confirmed, id: id})
}

func between(from, to int64) span { return span{time.UnixMilli(from), time.UnixMilli(to)} }

func ledgerOf(story ...[]entry) *ledger {
	l := newLedger()
	for _, e := range slices.Concat(story...) {
		l.enter(e)
	}
	return l
}

func TestTheLongestSilence(t *testing.T) {
	for name, c := range map[string]struct {
		ledger *ledger
		want   span
	}{
		"starts when a message is first owed": {ledgerOf(
			storedAt(0, 1, "a", healthy), call(5, 1, 1, handled),
			storedAt(500, 2, "a", healthy), storedAt(550, 3, "a", healthy), call(600, 2, 1, handled), call(620, 3, 1, handled),
		), between(500, 600)},
		"is cut by any call, a duplicate too": {ledgerOf(
			storedAt(0, 1, "a", healthy), call(5, 1, 1, handled), call(300, 1, 1, handled),
			storedAt(100, 2, "a", healthy), call(700, 2, 1, handled),
		), between(300, 700)},
		"is not cut by another consumer's call": {ledgerOf(
			storedAt(0, 1, "a", healthy), call(400, 1, 1, handled),
			[]entry{{at: time.UnixMilli(200), event: began, id: 1, consumer: "d", attempt: 1}},
		), between(0, 400)},
		"includes the wait for a retry": {ledgerOf(
			storedAt(0, 1, "a", flaky), call(5, 1, 1, failed), call(800, 1, 2, handled),
		), between(5, 800)},
		"lasts to the end for a lost message": {ledgerOf(
			storedAt(100, 1, "a", healthy), storedAt(150, 2, "b", healthy), call(200, 2, 1, handled),
		), between(200, 1000)},
		"does not wait for a dead letter to be found": {ledgerOf(
			storedAt(0, 1, "a", permanent), call(50, 1, 1, failed), seen(900, deadLettered, 1, 0),
		), between(0, 50)},
		"is none for a failed publish, or one confirmed after it was handled": {ledgerOf(
			offer(1, "a", healthy), call(5, 2, 1, handled), storedAt(300, 2, "a", healthy),
		), span{}},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, c.want, c.ledger.longestSilence(promise{consumer: "c"}, time.UnixMilli(1000)))
		})
	}
}

func TestTheLongestGaps(t *testing.T) {
	l := ledgerOf(
		storedAt(90, 1, "a", healthy), call(100, 1, 1, handled), call(400, 1, 1, handled),
		storedAt(190, 2, "b", healthy), call(200, 2, 1, handled),
		offer(3, "a", healthy),
		storedAt(590, 4, "b", healthy), call(600, 4, 1, handled),
		storedAt(690, 5, "a", healthy), call(700, 5, 1, handled),
	)
	assert.Equal(t, between(190, 590), l.longestPublishGap(between(0, 800)))
	assert.Equal(t, between(690, 2000), l.longestPublishGap(between(0, 2000)), "publishing never resumed")
	assert.Equal(t, between(300, 500), l.longestPublishGap(between(300, 500)), "only the window counts")
	assert.Equal(t, between(200, 600), l.longestDeliveryGap("c", between(0, 800), "a", "b"), "a replay is no delivery")
	assert.Equal(t, between(100, 700), l.longestDeliveryGap("c", between(0, 800), "a"))
	assert.Equal(t, []int{3}, l.unconfirmed())
}

func TestAPublishIsConfirmedWithinALimitOrNot(t *testing.T) {
	var story [][]entry
	for id, took := range []int64{100, 101, 5} {
		story = append(story, []entry{{at: time.UnixMilli(50), event: offered, id: id}, {at: time.UnixMilli(50 + took), event: confirmed, id: id}})
	}
	l := ledgerOf(append(story, offer(3, "a", healthy))...)
	assert.Equal(t, []int{0}, l.confirmedWithin(100*time.Millisecond, []int{0, 1, 3}))
}
