package outbox_test

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mulligan/mulligan/brokers/internal/outbox"
)

func TestAWriteAloneGoesAtOnceAndThoseBehindItShareABatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		batches, unstuck := map[string][][]int{}, make(chan struct{})
		box := outbox.New(func(to string, items []int) {
			mu.Lock()
			batches[to] = append(batches[to], items)
			mu.Unlock()
			<-unstuck
		})
		sent := func() map[string][][]int {
			synctest.Wait()
			mu.Lock()
			defer mu.Unlock()
			return batches
		}

		box.Add("retries", 1)
		assert.Equal(t, map[string][][]int{"retries": {{1}}}, sent())
		box.Add("retries", 2)
		box.Add("letters", 3)
		box.Add("retries", 4)
		time.Sleep(10 * time.Millisecond)
		assert.Equal(t, map[string][][]int{"retries": {{1}, {2, 4}}, "letters": {{3}}}, sent())
		time.Sleep(time.Second)
		box.Add("letters", 5)
		assert.Equal(t, [][]int{{3}, {5}}, sent()["letters"])
		for i := range 128 {
			box.Add("flood", i)
		}
		assert.Len(t, sent()["flood"], 1, "a full round does not wait")

		close(unstuck)
		box.Wait()
	})
}
