package rabbitmq

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestPrefetchFollowsRateAndSize(t *testing.T) {
	tuner, now, changes := prefetchTuner{prefetch: firstPrefetch, usual: 256}, time.Now(), 0
	deliver := func(count, size, perSecond int) int {
		for range count {
			now = now.Add(time.Second / time.Duration(perSecond))
			if tuner.observe(size, now) {
				changes++
			}
		}
		return tuner.prefetch
	}
	assert.Equal(t, 256, deliver(1000, 1<<10, 50_000), "after a burst")
	assert.Equal(t, fastPrefetch, deliver(1000, 1<<10, 50_000), "at a rate that lasts")
	assert.Equal(t, fastPrefetch, deliver(20_000, 1<<10, 1000), "a little slower")
	assert.Equal(t, 256, deliver(20_000, 1<<10, 100), "much slower")
	assert.Equal(t, 3, changes)

	assert.InDelta(t, 32, deliver(200, 1<<20, 100), 16, "large messages")
	assert.Equal(t, 1, deliver(20, 100<<20, 100), "messages over the whole budget")
	assert.Equal(t, 256, deliver(20, 1<<10, 100), "small ones again")

	tuner.ceiling = 16
	assert.Equal(t, 16, deliver(20_000, 1<<10, 50_000), "after deliveries were released")
}
