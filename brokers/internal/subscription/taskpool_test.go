package subscription

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
)

func TestThePoolRunsEveryTaskOnBoundedGoroutines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, proceed := taskPool{goroutines: new(sync.WaitGroup)}, make(chan struct{})
		var started atomic.Int64
		for range 3 * taskLimit {
			pool.run(func() {
				started.Add(1)
				<-proceed
			})
		}
		synctest.Wait()
		assert.EqualValues(t, taskLimit, started.Load())
		close(proceed)
		pool.goroutines.Wait()
		assert.EqualValues(t, 3*taskLimit, started.Load())
	})
}
