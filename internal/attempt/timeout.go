package attempt

import (
	"context"
	"fmt"
	"time"
)

const (
	// NoTimeout is how a config asks for none, since its zero value takes the default.
	NoTimeout      time.Duration = -1
	defaultTimeout               = 5 * time.Minute
	// UnwindGrace is how long a handler has to return after its timeout.
	UnwindGrace = time.Second
)

// Timeout turns a config's timeout into that of [Rules].
func Timeout(configured time.Duration) time.Duration {
	switch configured {
	case 0:
		return defaultTimeout
	case NoTimeout:
		return 0
	default:
		return configured
	}
}

// TimedOut explains the error of a call that returned after its timeout.
func TimedOut(timeout time.Duration, err error) error {
	return fmt.Errorf("the handler timed out after %v: %w", timeout, err)
}

// AbandonedError is the failure of a call that is still running.
type AbandonedError struct{ Timeout time.Duration }

func (e AbandonedError) Error() string {
	return fmt.Sprintf("the handler timed out after %v and ignored its context, so it was abandoned", e.Timeout)
}

func (AbandonedError) Unwrap() error { return context.DeadlineExceeded }
