package attempt

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// LazyContext behaves as one from [context.WithCancel] or [context.WithDeadline],
// which it calls only once something asks about cancellation. Those calls cost a
// quick handler more than the rest of an attempt.
type LazyContext struct {
	Parent context.Context
	// Until is the deadline, or zero for none.
	Until time.Time

	once               sync.Once
	started, cancelled atomic.Bool
	inner              context.Context
	cancel             context.CancelFunc
}

func (c *LazyContext) start() context.Context {
	c.once.Do(func() {
		if c.Until.IsZero() {
			c.inner, c.cancel = context.WithCancel(c.Parent)
		} else {
			c.inner, c.cancel = context.WithDeadline(c.Parent, c.Until)
		}
		c.started.Store(true)
		if c.cancelled.Load() {
			c.cancel()
		}
	})
	return c.inner
}

// Cancel ends the context.
func (c *LazyContext) Cancel() {
	c.cancelled.Store(true)
	if c.started.Load() {
		c.cancel()
	}
}

// Deadline implements [context.Context].
func (c *LazyContext) Deadline() (time.Time, bool) { return c.start().Deadline() }

// Done implements [context.Context].
func (c *LazyContext) Done() <-chan struct{} { return c.start().Done() }

// Err implements [context.Context].
func (c *LazyContext) Err() error { return c.start().Err() }

// Value lets package context find its own type here, which spares each derived context a goroutine.
func (c *LazyContext) Value(key any) any {
	if c.started.Load() {
		return c.inner.Value(key)
	}
	return c.Parent.Value(key)
}
