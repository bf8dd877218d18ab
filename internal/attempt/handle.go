// Package attempt holds what the shared subscriber and the middleware both
// need to know about one attempt: the handle through which they talk, and how
// a failure enters the record. It knows no broker.
package attempt

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/mulligan/mulligan/internal/infokey"
	"github.com/mulligan/mulligan/internal/wait"
	"github.com/mulligan/mulligan/retry"
)

// ErrNacked is the failure of a message that was nacked with no error to show.
var ErrNacked = errors.New("the message was nacked")

// Stage is how far an attempt has come through middleware.Retry.
type Stage int

// The stages, in order.
const (
	NotEntered Stage = iota
	Entered
	Reported
)

// Handle is the context of one attempt. The middleware reports the handler's
// result to it, and the subscriber, which alone settles the delivery, reads
// that result once the message is acked or nacked.
type Handle struct {
	context.Context
	Rules *Rules
	// Host is the subscription's side of the attempt.
	Host Host
	// Values has those that the driver gave the message. It may be nil.
	Values context.Context
	// Repeat is set if the consumer may have tried this message before.
	Repeat bool

	mu    sync.Mutex
	stage Stage
	// ackedEarly is set if the message was acked before the middleware saw it.
	ackedEarly bool
	err        error
	// outputTopic is where the router is to publish the handler's output, if there is any.
	outputTopic *string
	outputErr   error
	changed     chan struct{}
	late        func(error)
	call        Abandoner
}

// MaxBatched is the most messages of one subscription that give up their workers to wait in batches.
const MaxBatched = 4096

// Host is what an attempt can ask of its subscription, from any goroutine.
type Host interface {
	Info() retry.Info
	// Interrupted reports whether the message is going back to the broker, whatever the attempt's result.
	Interrupted() bool
	// Key is the message's, where its consumer keeps an order, and otherwise "".
	Key() string
	// Expires is when the message may get no more calls, or zero.
	Expires() time.Time
	// Yield gives up the attempt's worker while it is in a batch, which has up to size messages and gathers them for wait.
	Yield(size int, wait time.Duration)
	// PassKey, after Yield, lets the next message of the key begin. Where the order
	// forbids that, it reports whether one is kept waiting.
	PassKey() (keptWaiting bool)
}

// Abandoner is a handler call that its caller can stop waiting for.
type Abandoner interface{ Abandon() }

type handleKey struct{}

// From returns the handle in ctx, or nil.
func From(ctx context.Context) *Handle {
	handle, _ := ctx.Value(handleKey{}).(*Handle)
	return handle
}

// Value implements [context.Context].
func (h *Handle) Value(key any) any {
	switch key.(type) {
	case handleKey:
		return h
	case infokey.Key:
		return h.Host.Info()
	}
	value := h.Context.Value(key)
	if value == nil && h.Values != nil {
		return h.Values.Value(key)
	}
	return value
}

// Enter records that the middleware has the message, and whether that is acked
// already. It reports whether the subscriber has stopped waiting for a result.
func (h *Handle) Enter(acked bool) (late bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ackedEarly = h.ackedEarly || acked
	h.advance(Entered)
	return h.late != nil
}

// Track records the call that is running now.
func (h *Handle) Track(call Abandoner) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.call = call
}

// GiveUp abandons that call, so that the router can close without waiting for it.
func (h *Handle) GiveUp() {
	h.mu.Lock()
	call := h.call
	h.mu.Unlock()
	if call != nil {
		call.Abandon()
	}
}

// Report records how the handler ended. The first failure stands.
func (h *Handle) Report(err error) {
	h.mu.Lock()
	first := h.err == nil
	if first {
		h.err = err
	}
	h.advance(Reported)
	late := h.late
	h.mu.Unlock()
	if late != nil && first && err != nil {
		late(err)
	}
}

func (h *Handle) advance(stage Stage) {
	h.stage = max(h.stage, stage)
	if h.changed != nil {
		wait.Signal(h.changed)
	}
}

// Stage also reports whether the message was acked before the middleware saw it.
func (h *Handle) Stage() (stage Stage, ackedEarly bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.stage, h.ackedEarly
}

// Changes returns a channel that receives after each later change of stage.
func (h *Handle) Changes() <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.changed == nil {
		h.changed = make(chan struct{}, 1)
	}
	return h.changed
}

// Result returns the attempt's failure, or nil if it succeeded.
func (h *Handle) Result(acked bool) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.err != nil || acked:
		return h.err
	case h.outputErr != nil:
		return outputFailure(h.outputErr)
	case h.outputTopic != nil:
		return fmt.Errorf("the handler succeeded, but the router could not publish the handler's output to %q: the router's log says why", *h.outputTopic)
	default:
		return ErrNacked
	}
}

// Detach is Result for a message whose ack may have come before the end of its
// attempt. If there is no failure yet, a later one is passed to late.
func (h *Handle) Detach(late func(error)) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.err != nil:
		return h.err
	case h.outputErr != nil:
		return outputFailure(h.outputErr)
	}
	h.late = late
	return nil
}

// AckedEarly explains why a failure that comes after the ack gets no retry.
func AckedEarly(err error) error {
	return fmt.Errorf("not retried, since middleware such as InstantAck had acknowledged the message (remove it): %w", err)
}
