package quarantine

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/mulligan/mulligan/internal/wait"
)

// firstDrainTimeout is how long a suspect first keeps new attempts out while it
// waits for the running ones to end.
const firstDrainTimeout = 10 * time.Second

// exclusiveGate lets one attempt run with no other in the whole client. Until one
// asks to, the others pay an atomic add on the way in and out.
type exclusiveGate struct {
	running atomic.Int64
	// barrier is set while new attempts are kept out.
	barrier atomic.Pointer[barrier]
	// turn admits one suspect at a time, and emptied wakes it.
	turn, emptied chan struct{}
}

type barrier struct {
	// consumer is the suspect's.
	consumer string
	lifted   chan struct{}
}

func newExclusiveGate() *exclusiveGate {
	return &exclusiveGate{turn: make(chan struct{}, 1), emptied: make(chan struct{}, 1)}
}

// enter begins an ordinary attempt. It returns false if ctx ends or lost is closed first.
func (g *exclusiveGate) enter(ctx context.Context, lost <-chan struct{}) bool {
	for {
		g.running.Add(1)
		barrier := g.barrier.Load()
		if barrier == nil {
			return true
		}
		g.leave()
		if !wait.Event(ctx, barrier.lifted, lost) {
			return false
		}
	}
}

func (g *exclusiveGate) leave() {
	left := g.running.Add(-1)
	if left == 0 && g.barrier.Load() != nil {
		wait.Signal(g.emptied)
	}
}

// enterAlone is like enter, and returns once no other attempt runs or can start.
// A handler that is slow, or is itself waiting for another, must not stop the
// client for ever, so the barrier is lifted between ever longer tries.
func (g *exclusiveGate) enterAlone(ctx context.Context, lost <-chan struct{}, consumer string) bool {
	select {
	case g.turn <- struct{}{}:
	case <-ctx.Done():
		return false
	case <-lost:
		return false
	}
	for limit := firstDrainTimeout; ; limit *= 2 {
		g.barrier.Store(&barrier{consumer, make(chan struct{})})
		empty := g.awaitEmpty(ctx, lost, limit)
		if empty {
			return true
		}
		close(g.barrier.Swap(nil).lifted)
		if !wait.SleepUnless(ctx, limit, lost) {
			<-g.turn
			return false
		}
	}
}

func (g *exclusiveGate) awaitEmpty(ctx context.Context, lost <-chan struct{}, limit time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for g.running.Load() > 0 {
		if !wait.Event(ctx, g.emptied, lost) {
			return false
		}
	}
	return true
}

func (g *exclusiveGate) leaveAlone() {
	close(g.barrier.Swap(nil).lifted)
	<-g.turn
}

// closedFor returns the consumer whose suspect is keeping attempts out, or "".
func (g *exclusiveGate) closedFor() string {
	if barrier := g.barrier.Load(); barrier != nil {
		return barrier.consumer
	}
	return ""
}
