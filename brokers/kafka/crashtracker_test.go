package kafka

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAHealthyOwnerCommitsFirstOnlyOnce(t *testing.T) {
	c := newCrashTracker(stopped, offsets{next: 5})
	assert.Equal(t, stopped, c.state(5, false))
	assert.False(t, c.begin(4, time.Time{}, time.Now()), "a clean stop leaves no replays")
	assert.True(t, c.handOut())
	assert.False(t, c.handOut())
	assert.Equal(t, running, c.state(7, false))
	assert.Equal(t, stopped, c.state(7, true))
}

func TestAReplayEndsOnceItIsPastWhatMayHaveKilled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCrashTracker(running, offsets{next: 5})
		assert.Equal(t, running, c.state(0, true), "an owner that runs nothing passes the word on")
		assert.False(t, c.begin(3, time.Now().Add(time.Second), time.Now()), "a retry that is still waiting")
		assert.True(t, c.begin(4, time.Time{}, time.Now()))
		assert.True(t, c.begin(5, time.Time{}, time.Now()), "it may have been begun after the last commit")
		c.handOut()
		c.finishReplay()

		time.Sleep(2 * replaySpan)
		assert.False(t, c.begin(6, time.Time{}, time.Now()))
		assert.Equal(t, running, c.state(7, true), "a clean stop clears no unfinished replay")
		c.finishReplay()
		assert.Equal(t, stopped, c.state(7, true))
	})
}
