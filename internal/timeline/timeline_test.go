package timeline_test

import (
	"cmp"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"

	"github.com/mulligan/mulligan/internal/timeline"
)

func TestDueItemsComeOutByTimeAndThenInTheOrderAdded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		seconds := rapid.Int64Range(0, 9)
		dues, now := rapid.SliceOf(seconds).Draw(t, "dues"), seconds.Draw(t, "now")

		var line timeline.Timeline[int]
		var want, got []int
		later := 0
		for item, due := range dues {
			line.Add(time.Unix(due, 0), item)
			if due <= now {
				want = append(want, item)
			} else {
				later++
			}
		}
		slices.SortStableFunc(want, func(a, b int) int { return cmp.Compare(dues[a], dues[b]) })

		for item, ok := line.Pop(time.Unix(now, 0)); ok; item, ok = line.Pop(time.Unix(now, 0)) {
			got = append(got, item)
		}
		assert.Equal(t, want, got)
		assert.Equal(t, later, line.Len())
	})
}

func TestTheAlarmFiresForTheEarliestItem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var line timeline.Timeline[string]
		assert.Nil(t, line.Alarm())

		start := time.Now()
		line.Add(start.Add(time.Hour), "late")
		line.Add(start.Add(time.Minute), "early")
		item, _ := line.Pop(<-line.Alarm())
		assert.Equal(t, "early", item)
		assert.Equal(t, time.Minute, time.Since(start))
	})
}
