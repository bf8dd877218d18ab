package conn

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/aws/smithy-go/middleware"

	"github.com/mulligan/mulligan/internal/wait"
)

const (
	// throttleTimeout bounds the wait of a call whose caller sets no earlier deadline.
	throttleTimeout = 30 * time.Second
	// pollThrottleTimeout leaves a poll its whole wait before its own deadline.
	pollThrottleTimeout = 5 * time.Second
	// throttleReportAfter is less than the wait that the subscriber reports, so that the cause is there by then.
	throttleReportAfter = 8 * time.Second
)

// throttles has the calls that AWS is throttling now.
type throttles struct {
	mu    sync.Mutex
	calls map[*throttledCall]struct{}
}

type throttledCall struct {
	since time.Time
	cause error
}

func (t *throttles) add(call *throttledCall) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.calls == nil {
		t.calls = map[*throttledCall]struct{}{}
	}
	t.calls[call] = struct{}{}
}

func (t *throttles) remove(call *throttledCall) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.calls, call)
}

// lasting is for the health check, which would otherwise only know that a write is waiting.
func (t *throttles) lasting() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for call := range t.calls {
		if time.Since(call.since) > throttleReportAfter {
			return call.explain(nil)
		}
	}
	return nil
}

func (c *throttledCall) explain(ended error) error {
	return fmt.Errorf("AWS still throttles the call after %v: make fewer calls from this account, or have its quota raised: %w",
		time.Since(c.since).Round(100*time.Millisecond), errors.Join(c.cause, ended))
}

// addMiddleware has a throttled call, which has had no effect, repeated for longer than the SDK would.
func (t *throttles) addMiddleware(stack *middleware.Stack) error {
	timeout := throttleTimeout
	switch stack.ID() {
	case "ChangeMessageVisibilityBatch":
		// Its times count from when it arrives, and a late one would undo the next.
		return nil
	case "ReceiveMessage":
		timeout = pollThrottleTimeout
	}
	return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("MulliganThrottle",
		func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (out middleware.InitializeOutput, metadata middleware.Metadata, _ error) {
			err := t.repeat(ctx, timeout, func() (err error) {
				out, metadata, err = next.HandleInitialize(ctx, in)
				return err
			})
			return out, metadata, err
		}), middleware.Before)
}

func (t *throttles) repeat(ctx context.Context, timeout time.Duration, call func() error) error {
	began := time.Now()
	err := call()
	if !isThrottled(err) {
		return err
	}
	throttled := &throttledCall{began, err}
	t.add(throttled)
	defer t.remove(throttled)
	for tries := 1; time.Since(began) < timeout; tries++ {
		if !wait.Sleep(ctx, QuickRetry.Delay(tries)) {
			break
		}
		err = call()
		if err == nil || !isThrottled(err) && ctx.Err() == nil {
			return err
		}
	}
	return throttled.explain(ctx.Err())
}
