package commitlog

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAHealthyOwnerCommitsFirstOnlyOnce(t *testing.T) {
	c := NewCrashTracker(stopped, Offsets{Next: 5})
	assert.Equal(t, stopped, c.State(5, false))
	assert.False(t, c.Begin(4, time.Time{}, time.Now()), "a clean stop leaves no replays")
	assert.True(t, c.HandOut())
	assert.False(t, c.HandOut())
	assert.Equal(t, running, c.State(7, false))
	assert.Equal(t, stopped, c.State(7, true))
}

func TestAReplayEndsOnceItIsPastWhatMayHaveKilled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := NewCrashTracker(running, Offsets{Next: 5})
		assert.Equal(t, running, c.State(0, true), "an owner that runs nothing keeps the state")
		assert.False(t, c.Begin(3, time.Now().Add(time.Second), time.Now()), "a retry that is still waiting")
		assert.True(t, c.Begin(4, time.Time{}, time.Now()))
		assert.True(t, c.Begin(5, time.Time{}, time.Now()), "it may have been begun after the last commit")
		c.HandOut()
		c.FinishReplay()

		time.Sleep(2 * replaySpan)
		assert.False(t, c.Begin(6, time.Time{}, time.Now()))
		assert.Equal(t, running, c.State(7, true), "a clean stop clears no unfinished replay")
		c.FinishReplay()
		assert.Equal(t, stopped, c.State(7, true))
	})
}
