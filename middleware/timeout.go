package middleware

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/internal/attempt"
)

// abandonedLimit bounds the goroutines that one handler can leak by ignoring
// its context. Past it, a call that overruns keeps its worker.
const abandonedLimit = 1000

// timedCall is a call on a goroutine of its own, and that call's context.
type timedCall struct {
	attempt.LazyContext
	rules    *attempt.Rules
	watchdog *watchdog
	output   []*message.Message
	err      error
	// waiting is done once the call has returned or is overdue.
	waiting sync.WaitGroup

	// The watchdog's lock guards these. overdue is nil for a call that has returned
	// in time, and is otherwise closed when it returns.
	index   int
	overdue chan struct{}
	untimed bool
}

type timedCallKey struct{}

// timedCallOf returns the call that ctx belongs to, or nil.
func timedCallOf(ctx context.Context) *timedCall {
	call, _ := ctx.Value(timedCallKey{}).(*timedCall)
	return call
}

// Value implements [context.Context].
func (c *timedCall) Value(key any) any {
	if key == (timedCallKey{}) {
		return c
	}
	return c.LazyContext.Value(key)
}

// untime is for a handler that enforces the timeout itself. It returns the call's context without it.
func (c *timedCall) untime() context.Context {
	c.watchdog.mu.Lock()
	defer c.watchdog.mu.Unlock()
	c.untimed = true
	return c.Parent
}

// Abandon makes the call overdue now.
func (c *timedCall) Abandon() {
	c.watchdog.mu.Lock()
	defer c.watchdog.mu.Unlock()
	if c.index != unwatched {
		c.watchdog.expire(c)
	}
}

// callWithin cancels the handler at the timeout, and leaves it behind if it
// does not return: Go cannot stop it, and it must not hold a worker for ever.
func (c *caller) callWithin(t attemptOptions, msg *message.Message, repeat bool) ([]*message.Message, error) {
	call := &timedCall{err: errExited, rules: t.Rules, watchdog: &c.watchdog}
	call.Parent, call.Until = msg.Context(), time.Now().Add(t.Timeout)
	msg.SetContext(call)

	c.watchdog.add(call)
	if t.handle != nil {
		t.handle.Track(call)
	}
	go func() {
		defer c.watchdog.returned(call)
		call.output, call.err = c.call(msg, repeat)
	}()
	call.waiting.Wait()
	if call.overdue != nil {
		abandoned := c.abandoned.abandon(call.overdue)
		if abandoned {
			return nil, attempt.AbandonedError{Timeout: t.Timeout}
		}
	}

	if call.err != nil && !call.untimed && !time.Now().Before(call.Until) && errors.Is(call.Err(), context.DeadlineExceeded) {
		call.err = attempt.TimedOut(t.Timeout, call.err)
	}
	// Output may carry this context, and has yet to be published.
	if len(call.output) == 0 {
		call.Cancel()
	}
	return call.output, call.err
}

// abandonedCalls has an element for each abandoned call that is still running.
type abandonedCalls chan struct{}

func newAbandonedCalls() abandonedCalls { return make(abandonedCalls, abandonedLimit) }

// abandon gives up on an overdue call, unless it returns while too many are abandoned already.
func (calls abandonedCalls) abandon(returned <-chan struct{}) bool {
	select {
	case <-returned:
		return false
	case calls <- struct{}{}:
		go func() {
			<-returned
			<-calls
		}()
		return true
	}
}
