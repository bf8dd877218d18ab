package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/operate"
)

// The exit statuses.
const (
	statusDone = iota
	statusFailed
	statusUsage
	statusCheckSaidNo
)

// usageError is a fault in the command line, or a config that cannot be read.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// exitStatus reports err, and returns the exit status for it.
func (a *app) exitStatus(ctx context.Context, err error) int {
	if err == nil {
		return statusDone
	}
	a.stderr.Fail(explain(ctx, err))
	switch {
	case is[*deadletter.CanaryError](err), is[faultsFound](err), errors.Is(err, deadletter.ErrStillFailing):
		return statusCheckSaidNo
	case is[usageError](err), is[*brokers.ConfigError](err):
		return statusUsage
	default:
		return statusFailed
	}
}

// explain says "interrupted" in place of the echoes of an interrupt, and keeps
// any fault that came with them.
func explain(ctx context.Context, err error) string {
	if ctx.Err() == nil {
		return err.Error()
	}
	return errors.Join(errors.New("interrupted"), operate.Without(err, ctx.Err())).Error()
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
