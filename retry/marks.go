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
	return &afterError{marked{err}, delay}
}

type afterError struct {
	marked
	delay time.Duration
}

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

// Using has the named profile of the config decide what follows err, in place of the
// consumer's policy. Each profile counts its own attempts. Using(name, nil) is nil.
func Using(profile string, err error) error {
	if err == nil {
		return nil
	}
	return &profileError{marked{err}, profile}
}

type profileError struct {
	marked
	profile string
}

// ProfileOf returns the name that [Using] has put on err, or "".
func ProfileOf(err error) string {
	if using, ok := errors.AsType[*profileError](err); ok {
		return using.profile
	}
	return ""
}

// Discard ends a message with no retry and no dead letter. It is logged and counted
// as discarded, with err for the cause. Discard(nil) is nil.
func Discard(err error) error {
	if err == nil {
		return nil
	}
	return &endingError{marked: marked{err}, discard: true}
}

// endingError is the mark of [Discard] and of [Defer], which end a call with no failed attempt.
type endingError struct {
	marked
	discard bool
	delay   time.Duration
}

// IsDiscarded reports whether err is from [Discard], with no [Permanent] or [Defer]
// around it. Of joined errors, each must be.
func IsDiscarded(err error) bool {
	mark := outermost(err)
	return mark != nil && mark.discard
}

// Defer asks for another call after delay, and spends no attempt. It is for a message
// that has come too soon. One that goes on being deferred becomes a dead letter at its
// consumer's expires_after or, without that, after 24 hours. Defer(nil, d) is nil.
func Defer(err error, delay time.Duration) error {
	if err == nil {
		return nil
	}
	return &endingError{marked: marked{err}, delay: delay}
}

// DeferredFor returns the delay if err is from [Defer], with no [Permanent] or [Discard]
// around it. Of joined errors, each must be deferred or discarded.
func DeferredFor(err error) (delay time.Duration, deferred bool) {
	if mark := outermost(err); mark != nil && !mark.discard {
		return mark.delay, true
	}
	return 0, false
}

// outermost returns the Discard or the Defer that speaks for the whole of err, or nil.
// One that is joined to a plain failure must not hide that failure.
func outermost(err error) *endingError {
	for ; err != nil; err = errors.Unwrap(err) {
		switch link := err.(type) { //nolint:errorlint // the order of the links decides
		case *endingError:
			return link
		case *backoff.PermanentError, *backoffv5.PermanentError:
			return nil
		case interface{ Unwrap() []error }:
			return agreed(link.Unwrap())
		}
	}
	return nil
}

// agreed is [outermost] for joined errors, where the first Defer outranks any Discard.
func agreed(joined []error) (mark *endingError) {
	for _, part := range joined {
		own := outermost(part)
		if own == nil {
			return nil
		}
		if mark == nil || mark.discard {
			mark = own
		}
	}
	return mark
}

// saysWhen reports whether err has a mark that says when to try again, or not to.
func saysWhen(err error) bool {
	_, after := askedDelay(err)
	return after || IsPermanent(err) || outermost(err) != nil
}

// marked is an error that has a mark, which leaves its text as it is.
type marked struct{ err error }

func (m marked) Error() string { return m.err.Error() }
func (m marked) Unwrap() error { return m.err }
