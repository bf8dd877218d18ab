package wait_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mulligan/mulligan/internal/wait"
)

func TestAStoppedGroupHasWaitedAndStartsNothing(t *testing.T) {
	g := wait.NewGroup()
	ended := false
	assert.True(t, g.Go(func() {
		<-g.Context().Done()
		ended = true
	}))
	g.Stop()
	assert.True(t, ended)
	assert.False(t, g.Go(func() { t.Error("it ran after Stop") }))
}

func TestDrainLetsWorkFinishUntilItsContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := wait.NewGroup()
		var short, long bool
		g.Go(func() { short = wait.Sleep(g.Context(), time.Second) })
		g.Go(func() { long = wait.Sleep(g.Context(), time.Hour) })
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		g.Drain(ctx)
		assert.True(t, short)
		assert.False(t, long)
	})
}
