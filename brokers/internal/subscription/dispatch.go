package subscription

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/internal/attempt"
	"github.com/mulligan/mulligan/internal/wait"
	"github.com/mulligan/mulligan/retry"
)

var errInterrupted = errors.New("the attempt was interrupted")

// call is an attempt that the router has.
type call struct {
	attempt.Handle
	sub    *Subscription
	job    *job
	number int
	// past is nil for a message with no failure record, and final is the job's isFinal.
	past    *retry.Info
	final   bool
	expires time.Time
	// yielding guards whether the call has given up its worker, and whether it has ended.
	yielding       sync.Mutex
	yielded, ended bool

	msg *message.Message
	// uuid is msg's, which the handler may be changing.
	uuid string
	ctx  attempt.LazyContext
	// deduplicator is nil unless the consumer may have tried the message before.
	deduplicator *attempt.DeduplicatorWatch
	// timedOut is set if the watch for stalls has cancelled the call.
	timedOut atomic.Bool

	// These belong to the watch for stalls: whether it has seen the call and has logged
	// that it hangs, and since when middleware.Retry has not had it.
	seen, reported bool
	unguarded      time.Time
}

// dispatch gives msg to the router and returns the result of the attempt.
func (s *Subscription) dispatch(ctx context.Context, j *job, msg *message.Message, number int) error {
	// It may have come while j was waiting its turn.
	if s.interrupted(j) {
		return errInterrupted
	}
	c := &call{sub: s, job: j, number: number, msg: msg, uuid: msg.UUID}
	c.ctx.Parent = ctx
	if number > 1 {
		c.ctx.Parent = retry.WithAttempt(ctx, number)
	}
	defer c.ctx.Cancel()
	c.Context, c.Rules, c.Host, c.Values = &c.ctx, s.rules, c, msg.Context()
	c.describe()
	c.Repeat = number > 1 || j.hasRecord() || j.envelope.Redeliveries > 0 || j.envelope.Released
	if c.Repeat {
		c.deduplicator = &attempt.DeduplicatorWatch{Context: &c.Handle}
		msg.SetContext(c.deduplicator)
	} else {
		msg.SetContext(&c.Handle)
	}
	j.worker.slot.Store(c)
	defer c.end()

	s.cfg.Outlet.messages <- msg
	answered := s.awaitCall(j, c, msg.Acked(), msg.Nacked())
	// The router passes on one message at a time, and Go would run this worker next on the
	// router's core. Stepping back leaves the rest of its work to a core that is free.
	if s.cfg.Outlet.unread() {
		runtime.Gosched()
	}
	switch {
	case !answered:
		return errInterrupted
	case wait.IsClosed(msg.Acked()):
		return s.resultOfAck(j, c)
	case c.timedOut.Load() && errors.Is(c.Result(false), attempt.ErrNacked):
		return attempt.TimedOut(s.cfg.Route.Timeout, context.DeadlineExceeded)
	default:
		return c.Result(false)
	}
}

// awaitCall waits for either event. If j is interrupted it cancels c and goes on
// waiting, since the same message may be delivered here again, and must not
// overlap this call. It returns false at the end of the shutdown grace.
func (s *Subscription) awaitCall(j *job, c *call, event, other <-chan struct{}) bool {
	select {
	case <-event:
		return true
	case <-other:
		return true
	case <-j.Lost():
	case <-s.running.Done():
	}

	c.ctx.Cancel()
	s.cfg.Outlet.withdrawCancelled()
	select {
	case <-event:
		return true
	case <-other:
		return true
	case <-s.graceCtx.Done():
		s.log.Warn("a handler outlasted the shutdown grace; its message goes back to the broker")
		c.GiveUp()
		return false
	}
}

// enforceTimeout ends a call that hangs where middleware.Retry does not time it:
// in other middleware, in a publisher, or in a handler that has no Retry.
func (c *call) enforceTimeout(timeout time.Duration, now time.Time) {
	if stage, _ := c.Stage(); stage == attempt.Entered || c.unguarded.IsZero() {
		c.unguarded = now
	}
	switch overrun := now.Sub(c.unguarded) - timeout; {
	case overrun >= attempt.UnwindGrace && c.timedOut.Load():
		c.Report(attempt.AbandonedError{Timeout: timeout})
		c.msg.Nack()
	case overrun >= 0:
		c.timedOut.Store(true)
		c.ctx.Cancel()
	}
}
