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

// timedCall is a call on a goroutine of its own.
type timedCall struct {
	ctx    lazyDeadline
	output []*message.Message
	err    error
	// returned receives true when the call returns, and false when it is overdue.
	returned chan bool
	watchdog *watchdog
}

// Abandon makes the call overdue now.
func (c *timedCall) Abandon() {
	c.watchdog.mu.Lock()
	defer c.watchdog.mu.Unlock()
	if _, running := c.watchdog.running[c]; running {
		c.watchdog.expire(c)
	}
}

// callWithin cancels the handler at the timeout, and leaves it behind if it
// does not return: Go cannot stop it, and it must not hold a worker for ever.
func (c *caller) callWithin(t terms, msg *message.Message, repeat bool) ([]*message.Message, error) {
	timeout := t.Timeout
	call := &timedCall{err: errExited, returned: make(chan bool, 2), watchdog: &c.watchdog}
	call.ctx.parent, call.ctx.deadline = msg.Context(), time.Now().Add(timeout)
	msg.SetContext(&call.ctx)

	c.watchdog.add(call)
	if t.handle != nil {
		t.handle.Track(call)
	}
	go func() {
		defer func() { call.returned <- true }()
		call.output, call.err = c.call(msg, repeat)
	}()
	if !<-call.returned && c.abandon(call) {
		return nil, attempt.AbandonedError{Timeout: timeout}
	}
	c.watchdog.remove(call)

	if call.err != nil && !time.Now().Before(call.ctx.deadline) && errors.Is(call.ctx.Err(), context.DeadlineExceeded) {
		call.err = attempt.TimedOut(timeout, call.err)
	}
	// Output may carry this context, and has yet to be published.
	if len(call.output) == 0 {
		call.ctx.end()
	}
	return call.output, call.err
}

// abandon gives up on an overdue call, unless it returns while too many are abandoned already.
func (c *caller) abandon(call *timedCall) bool {
	select {
	case <-call.returned:
		return false
	case c.abandoned <- struct{}{}:
		go func() {
			<-call.returned
			<-c.abandoned
		}()
		return true
	}
}

// watchdog tells calls when they are overdue. They share one timer, since one
// for each call would cost a quick handler a fifth of its rate.
type watchdog struct {
	mu      sync.Mutex
	running map[*timedCall]struct{}
	timer   *time.Timer
	// deadline is the one that the timer is set for, or zero.
	deadline time.Time
}

func (w *watchdog) add(call *timedCall) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.running[call] = struct{}{}
	w.watch(call.ctx.deadline)
}

func (w *watchdog) remove(call *timedCall) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.running, call)
}

func (w *watchdog) watch(deadline time.Time) {
	if !w.deadline.IsZero() && !deadline.Before(w.deadline) {
		return
	}
	if w.timer != nil {
		w.timer.Stop()
	}
	w.deadline, w.timer = deadline, time.AfterFunc(time.Until(deadline.Add(attempt.UnwindGrace)), w.sweep)
}

func (w *watchdog) sweep() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.deadline = time.Time{}
	for call := range w.running {
		if time.Since(call.ctx.deadline) < attempt.UnwindGrace {
			w.watch(call.ctx.deadline)
			continue
		}
		w.expire(call)
	}
}

func (w *watchdog) expire(call *timedCall) {
	delete(w.running, call)
	call.returned <- false
}
