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
		pool, proceed := writerPool{goroutines: new(sync.WaitGroup)}, make(chan struct{})
		var started atomic.Int64
		for range 3 * writerLimit {
			pool.run(func(func()) {
				started.Add(1)
				<-proceed
			})
		}
		synctest.Wait()
		assert.EqualValues(t, writerLimit, started.Load())
		close(proceed)
		pool.goroutines.Wait()
		assert.EqualValues(t, 3*writerLimit, started.Load())
	})
}
