package faulttest

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func offer(id int, key string, f behaviour) []entry {
	return []entry{{event: offered, id: id, key: key, behaviour: f}}
}

func publish(id int, key string, f behaviour) []entry {
	return append(offer(id, key, f), entry{event: confirmed, id: id})
}

func seen(ms int64, what event, id, attempt int) []entry {
	return []entry{{at: time.UnixMilli(ms), event: what, id: id, consumer: "c", attempt: attempt}}
}

// call is a handler call that takes 10 ms.
func call(ms int64, id, attempt int, result event) []entry {
	return append(seen(ms, began, id, attempt), seen(ms+10, result, id, attempt)...)
}

func letter(id int) []entry { return seen(0, deadLettered, id, 0) }

func TestVerdicts(t *testing.T) {
	plain := promise{consumer: "c", delays: []time.Duration{100 * time.Millisecond}}
	strict, byReceives, another := plain, plain, plain
	strict.strict, byReceives.countsReceives, another.consumer = true, true, "d"
	inOutage := byReceives
	inOutage.waitsOutOutages = true
	type story = [][]entry

	for name, c := range map[string]struct {
		promise promise
		story   story
		want    verdict
	}{
		"every behaviour ends as it should": {plain, story{
			publish(1, "a", healthy), call(0, 1, 1, handled),
			publish(2, "a", flaky), call(0, 2, 1, failed), call(110, 2, 2, handled),
			publish(3, "a", poison), call(0, 3, 1, failed), call(110, 3, 2, failed), letter(3),
			publish(4, "a", permanent), call(0, 4, 1, failed), letter(4),
		}, verdict{published: 4, handled: 2, deadLettered: 2}},
		"confirmed and never settled is lost": {plain, story{
			publish(1, "a", healthy), publish(2, "a", permanent), call(0, 2, 1, failed), offer(3, "a", healthy),
		}, verdict{published: 2, lost: []int{1, 2}}},
		"one consumer's success is not another's": {another, story{
			publish(1, "a", healthy), call(0, 1, 1, handled),
		}, verdict{published: 1, lost: []int{1}}},
		"a healthy letter is wrong, even if handled or unconfirmed": {plain, story{
			publish(1, "a", healthy), call(0, 1, 1, handled), letter(1), offer(2, "a", healthy), letter(2),
		}, verdict{published: 1, handled: 1, deadLettered: 1, duplicates: 1, wronglyDead: []int{1, 2}}},
		"a flaky letter is wrong": {plain, story{
			publish(1, "a", flaky), call(0, 1, 1, failed), call(110, 1, 2, interrupted), letter(1),
		}, verdict{published: 1, deadLettered: 1, wronglyDead: []int{1}}},
		"poison with an attempt left is wrong": {plain, story{
			publish(1, "a", poison), call(0, 1, 1, failed), letter(1),
		}, verdict{published: 1, deadLettered: 1, wronglyDead: []int{1}}},
		"a retry 1 ms short is early": {plain, story{
			publish(1, "a", flaky), call(0, 1, 1, failed), call(109, 1, 2, handled),
		}, verdict{published: 1, handled: 1, early: []int{1}}},
		"an order to retry now ends only the waits that have begun": {plain, story{
			publish(1, "a", flaky), call(0, 1, 1, failed), seen(20, hastened, 0, 0), call(30, 1, 2, handled),
			publish(2, "a", flaky), call(20, 2, 1, failed), call(50, 2, 2, handled),
			publish(3, "a", flaky), call(0, 3, 1, failed), call(15, 3, 2, handled),
		}, verdict{published: 3, handled: 3, early: []int{2, 3}}},
		"an attempt that follows no failure is early": {plain, story{
			publish(1, "a", healthy), call(0, 1, 1, interrupted), call(500, 1, 2, handled),
		}, verdict{published: 1, handled: 1, early: []int{1}}},
		"an attempt beyond the last is early": {plain, story{
			publish(1, "a", poison), call(0, 1, 1, failed), call(200, 1, 2, failed), call(900, 1, 3, failed), letter(1),
		}, verdict{published: 1, deadLettered: 1, early: []int{1}}},
		"a duplicate of an attempt is no early retry": {plain, story{
			publish(1, "a", flaky), call(0, 1, 1, failed), call(90, 1, 1, failed), call(110, 1, 2, handled), call(200, 1, 2, handled),
		}, verdict{published: 1, handled: 1, duplicates: 1}},
		"where receives count, only a confirmed retry can be early": {byReceives, story{
			publish(1, "a", flaky), call(0, 1, 1, failed), call(20, 1, 2, handled),
			publish(2, "b", flaky), call(0, 2, 1, failed), seen(15, scheduled, 2, 1), call(20, 2, 2, handled),
		}, verdict{published: 2, handled: 2, early: []int{2}}},
		"where receives count, a last attempt that an outage repeats has the last delay": {inOutage, story{
			publish(1, "a", poison), call(0, 1, 2, failed), seen(15, scheduled, 1, 2), call(110, 1, 3, failed), letter(1),
			publish(2, "b", poison), call(0, 2, 2, failed), seen(15, scheduled, 2, 2), call(109, 2, 3, failed), letter(2),
		}, verdict{published: 2, deadLettered: 2, early: []int{2}}},
		"where receives count, the wait after a receive with no call is that after the last call": {inOutage, story{
			publish(1, "a", poison), call(0, 1, 1, failed), call(110, 1, 3, failed), seen(125, scheduled, 1, 2), letter(1),
			publish(2, "b", poison), call(0, 2, 1, failed), call(109, 2, 3, failed), seen(125, scheduled, 2, 2), letter(2),
		}, verdict{published: 2, deadLettered: 2, early: []int{2}}},
		"passing a waiting retry is out of order": {strict, story{
			publish(1, "a", flaky), call(0, 1, 1, failed), call(110, 1, 2, handled),
			publish(2, "b", healthy), call(20, 2, 1, handled),
			publish(3, "a", healthy), call(20, 3, 1, interrupted), call(200, 3, 1, handled),
		}, verdict{published: 3, handled: 3, outOfOrder: []int{3}}},
		"overlapping is out of order": {strict, story{
			publish(1, "a", healthy), call(0, 1, 1, handled), publish(2, "a", healthy), call(5, 2, 1, handled),
		}, verdict{published: 2, handled: 2, outOfOrder: []int{2}}},
		"poison holds its key until its last attempt": {strict, story{
			publish(1, "a", poison), call(0, 1, 1, failed), call(110, 1, 2, failed), letter(1),
			publish(2, "a", healthy), call(50, 2, 1, handled),
			publish(3, "b", permanent), call(0, 3, 1, failed), letter(3),
			publish(4, "b", healthy), call(50, 4, 1, handled),
		}, verdict{published: 4, handled: 2, deadLettered: 2, outOfOrder: []int{2}}},
		"a stale copy among newer messages is out of order": {strict, story{
			publish(1, "a", healthy), publish(2, "a", healthy), publish(3, "a", healthy),
			call(0, 1, 1, handled), call(20, 2, 1, handled), call(40, 1, 1, handled), call(60, 3, 1, handled),
		}, verdict{published: 3, handled: 3, duplicates: 1, outOfOrder: []int{3}}},
		"a replay is a duplicate, and an unconfirmed message has no place": {strict, story{
			publish(1, "a", healthy), offer(2, "a", healthy), publish(3, "a", healthy),
			call(0, 1, 1, handled), call(20, 3, 1, handled), call(40, 1, 1, handled), call(60, 3, 1, handled), call(80, 2, 1, handled),
		}, verdict{published: 2, handled: 2, duplicates: 2}},
	} {
		t.Run(name, func(t *testing.T) {
			entries := slices.Concat(c.story...)
			for range 2 {
				l := newLedger()
				for _, e := range entries {
					l.enter(e)
				}
				assert.Equal(t, c.want, l.audit(c.promise))
				slices.Reverse(entries)
			}
		})
	}
}

func TestAnEntryFileIsReadOnceAndInWholeLines(t *testing.T) {
	dir, l := t.TempDir(), newLedger()
	b, err := openEntryFile(dir, "worker")
	require.NoError(t, err)
	defer b.Close()
	add := func(text string) error {
		_, err := b.WriteString(text)
		require.NoError(t, err)
		return l.readFiles(dir)
	}
	e := seen(5, began, 7, 12)[0]
	line := e.String()

	require.NoError(t, add(line+"\n"+line[:len(line)-1]))
	assert.Equal(t, history{e}, l.histories[subject{"c", 7}])
	require.NoError(t, add("2\n"))
	assert.Equal(t, history{e, e}, l.histories[subject{"c", 7}])
	assert.ErrorContains(t, add("smudge\n"), "not an entry")
}

func TestEachHandledMessageMustAddOneToTheCounter(t *testing.T) {
	l := newLedger()
	for _, e := range slices.Concat(
		publish(1, "a", healthy), call(0, 1, 1, handled), call(20, 1, 1, handled),
		publish(2, "a", permanent), call(0, 2, 1, failed),
		publish(3, "a", healthy), call(0, 3, 1, interrupted),
		offer(4, "a", healthy), call(0, 4, 1, interrupted),
		offer(5, "a", flaky), call(0, 5, 1, failed),
	) {
		l.enter(e)
	}
	assert.Empty(t, l.miscounted("c", map[int]int{1: 1}))
	assert.Empty(t, l.miscounted("c", map[int]int{1: 1, 4: 1}))
	assert.Equal(t, []int{1}, l.miscounted("c", nil))
	assert.Equal(t, []int{1, 2, 3, 4, 5}, l.miscounted("c", map[int]int{1: 2, 2: 1, 3: 1, 4: 2, 5: 1}))
}
