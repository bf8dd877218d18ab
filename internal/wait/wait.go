// Package wait holds the ways of waiting that the subscriber and the drivers
// share. It knows no broker.
package wait

import (
	"context"
	"sync"
	"time"
)

// Sleep waits for d, and returns false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool { return SleepUnless(ctx, d, nil) }

// SleepUnless is like [Sleep], and also returns false if wake is closed first.
func SleepUnless(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	select {
	case <-time.After(d):
		return true
	case <-wake:
	case <-ctx.Done():
	}
	return false
}

// Signal wakes whoever reads c, and never blocks. Give c a buffer of one, or a
// signal that comes between two reads is lost.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// For runs a call that takes no context, and returns ctx.Err() if ctx ends
// first. The call then goes on as one of tasks, whose owner must wait for it.
func For[T any](ctx context.Context, tasks *sync.WaitGroup, call func() (T, error)) (T, error) {
	var result, zero T
	done := make(chan error, 1)
	tasks.Go(func() {
		var err error
		result, err = call()
		done <- err
	})
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return zero, ctx.Err()
	}
}

// Event waits for event, and returns false if ctx ends or abort is closed first.
func Event[T any](ctx context.Context, event <-chan T, abort <-chan struct{}) bool {
	select {
	case <-event:
		return true
	case <-abort:
	case <-ctx.Done():
	}
	return false
}

// IsClosed never blocks. Nothing may be sent on c.
func IsClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
