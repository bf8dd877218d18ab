package retry

import (
	"errors"
	"time"

	"github.com/cenkalti/backoff/v4"
	backoffv5 "github.com/cenkalti/backoff/v5"
)

// Permanent marks err as one that no further attempt can cure, so that the
// message is dead-lettered at once. The mark survives wrapping, outranks
// [After], and is the same as backoff.Permanent. Permanent(nil) is nil.
func Permanent(err error) error {
	return backoff.Permanent(err)
}

// IsPermanent reports whether err is, or wraps, an error from [Permanent], or
// from Permanent in backoff v5, which Watermill's own Retry obeys.
func IsPermanent(err error) bool {
	_, v4 := errors.AsType[*backoff.PermanentError](err)
	_, v5 := errors.AsType[*backoffv5.PermanentError](err)
	return v4 || v5
}

// After asks for the next attempt to come after delay, in place of the
// policy's own. The failed attempt still counts. The delay gets no jitter and
// may pass the policy's MaxDelay, but not [DelayLimit]. After(nil, d) is nil.
func After(err error, delay time.Duration) error {
	if err == nil {
		return nil
	}
	return &afterError{err: err, delay: delay}
}

type afterError struct {
	err   error
	delay time.Duration
}

func (e *afterError) Error() string { return e.err.Error() }
func (e *afterError) Unwrap() error { return e.err }

// askedDelay returns the delay from [After], or from RetryAfter in backoff v5.
func askedDelay(err error) (delay time.Duration, asked bool) {
	if after, ok := errors.AsType[*afterError](err); ok {
		return after.delay, true
	}
	if after, ok := errors.AsType[*backoffv5.RetryAfterError](err); ok {
		return after.Duration, true
	}
	return 0, false
}

func isMarked(err error) bool {
	_, after := askedDelay(err)
	return after || IsPermanent(err)
}

// Classifier marks errors that come from other packages: it returns its
// argument wrapped in [Permanent] or [After], or else unchanged.
type Classifier func(error) error

// Classify applies c to an error that carries no mark yet. A classifier cannot
// turn a failure into a success: where it returns nil, err stands.
func (c Classifier) Classify(err error) error {
	if err == nil || isMarked(err) {
		return err
	}
	if marked := c(err); marked != nil {
		return marked
	}
	return err
}

// PermanentIf returns a [Classifier] that marks as permanent every error that
// matches one of targets by [errors.Is].
func PermanentIf(targets ...error) Classifier {
	return func(err error) error {
		for _, target := range targets {
			if errors.Is(err, target) {
				return Permanent(err)
			}
		}
		return err
	}
}
