package middleware

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// lazyDeadline behaves as [context.WithDeadline] does, which it calls only once
// something asks about cancellation. That call costs a quick handler more than
// the rest of this package.
type lazyDeadline struct {
	parent   context.Context
	deadline time.Time

	once    sync.Once
	started atomic.Bool
	timed   context.Context
	cancel  context.CancelFunc
	ended   atomic.Bool
}

func (d *lazyDeadline) start() context.Context {
	d.once.Do(func() {
		d.timed, d.cancel = context.WithDeadline(d.parent, d.deadline)
		d.started.Store(true)
		if d.ended.Load() {
			d.cancel()
		}
	})
	return d.timed
}

// end cancels the context.
func (d *lazyDeadline) end() {
	d.ended.Store(true)
	if d.started.Load() {
		d.cancel()
	}
}

func (d *lazyDeadline) Deadline() (time.Time, bool) { return d.start().Deadline() }
func (d *lazyDeadline) Done() <-chan struct{}       { return d.start().Done() }
func (d *lazyDeadline) Err() error                  { return d.start().Err() }

// Value lets package context find its own type here, which spares each derived context a goroutine.
func (d *lazyDeadline) Value(key any) any {
	if d.started.Load() {
		return d.timed.Value(key)
	}
	return d.parent.Value(key)
}
