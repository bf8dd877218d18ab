package attempt

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mulligan/mulligan/retry"
)

// ErrDropped is the failure of a repeat that a Deduplicator may have acked in the handler's place.
var ErrDropped = retry.Permanent(errors.New("this retry or redelivery may have been kept from the handler " +
	"by Watermill's Deduplicator: remove that middleware, and redrive"))

// DeduplicatorWatch is the context of a repeat. Watermill's Deduplicator drops one
// by returning what a handler does when it succeeds. All that shows of it from
// outside is that it derives a timeout from the message's context.
type DeduplicatorWatch struct {
	context.Context
	seen atomic.Bool
}

// Seen reports whether a Deduplicator has judged the message.
func (w *DeduplicatorWatch) Seen() bool { return w.seen.Load() }

// Deadline implements [context.Context].
func (w *DeduplicatorWatch) Deadline() (time.Time, bool) {
	var callers [12]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])])
	for frame, more := frames.Next(); more; frame, more = frames.Next() {
		if strings.HasSuffix(frame.Function, "router/middleware.(*Deduplicator).IsDuplicate") {
			// Its publisher decorator asks too, about what the handler publishes.
			caller, _ := frames.Next()
			w.seen.CompareAndSwap(false, strings.Contains(caller.Function, "(*Deduplicator).Middleware"))
			break
		}
	}
	return w.Context.Deadline()
}
