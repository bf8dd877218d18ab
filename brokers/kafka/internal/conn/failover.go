package conn

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mulligan/mulligan/internal/wait"
)

const (
	// RetryPause comes between two tries of a request.
	RetryPause = 200 * time.Millisecond
	// FailoverTimeout bounds the tries of a call whose context has no deadline.
	FailoverTimeout = 30 * time.Second
	// ReportAfter keeps a leader's orderly move out of the log and the health check.
	ReportAfter = 2 * time.Second
)

// UntilAvailable repeats op through a failover, and in the end returns the last cause.
// A cluster that has never answered gets one try, so that a wrong address is named at once.
func UntilAvailable[T any](ctx context.Context, c *Cluster, timeout time.Duration, op func() (T, error)) (T, error) {
	var cause error
	for start := time.Now(); ; {
		result, err := op()
		reached := c.pool.proven.Load() || errors.Is(err, errNoNodes)
		if !IsTransient(err) || !reached || time.Since(start) > timeout {
			return result, err
		}
		if cause == nil || ctx.Err() == nil {
			cause = err
		}
		if !wait.SleepUnless(ctx, RetryPause, c.life.Done()) {
			return result, GaveUp(ctx, cause)
		}
	}
}

// GaveUp joins the end of ctx to what it was spent waiting for.
func GaveUp(ctx context.Context, cause error) error {
	if ctx.Err() == nil || errors.Is(cause, ctx.Err()) {
		return cause
	}
	return fmt.Errorf("%w: %w", ctx.Err(), cause)
}

// Failures is an operation's failures since its last success.
type Failures struct {
	Since time.Time
	// Cause is the latest.
	Cause error
}

// Record takes the result of one try, which is nil for a success.
func (f *Failures) Record(err error) {
	if f.Cause == nil {
		f.Since = time.Now()
	}
	f.Cause = err
}

// Lasting returns the cause, unless it may still pass by itself unnoticed.
func (f *Failures) Lasting() error {
	if IsTransient(f.Cause) && time.Since(f.Since) < ReportAfter {
		return nil
	}
	return f.Cause
}
