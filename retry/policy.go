// Package retry decides what becomes of a message whose handler failed: another
// attempt after a delay, or a dead letter. Handlers steer that decision with
// the error they return: see [Permanent], [After], [Using], [Defer] and [Discard].
//
// The package does no I/O and knows nothing of brokers or of Watermill.
package retry

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"
)

// DelayLimit is the longest wait between two attempts.
const DelayLimit = 7 * 24 * time.Hour

const (
	attemptLimit        = 1_000_000
	immediateRetryLimit = 100
	delaysLimit         = 1000
)

// Policy is a bounded schedule of attempts. Start from [DefaultPolicy]: the
// zero value allows no attempt and is not valid.
type Policy struct {
	// MaxAttempts includes the first attempt.
	MaxAttempts int
	// ImmediateRetries is the number of extra handler calls, made at once,
	// inside each attempt. They hold a worker.
	ImmediateRetries int
	// InitialDelay is the wait after the first failed attempt.
	InitialDelay time.Duration
	// Multiplier scales the delay after each further failure; 1 keeps it constant.
	Multiplier float64
	// MaxDelay caps the delay, after jitter too.
	MaxDelay time.Duration
	// Delays, unless it is empty, takes the place of the three fields above. It has the
	// wait after each failed attempt, and the last is repeated for any further ones.
	Delays []time.Duration
	// Jitter moves each delay by up to this fraction of it, either way.
	Jitter float64
}

// DefaultPolicy makes five attempts, about 1, 2, 4 and 8 seconds apart.
func DefaultPolicy() Policy {
	return Policy{
		MaxAttempts:  5,
		InitialDelay: time.Second,
		Multiplier:   2,
		MaxDelay:     5 * time.Minute,
		Jitter:       0.2,
	}
}

// PolicyError reports one field of a [Policy] that is out of range.
type PolicyError struct {
	// Key is the field's name in a config file, such as "max_attempts".
	Key     string
	Problem string
}

func (e *PolicyError) Error() string { return e.Key + ": " + e.Problem }

// Validate returns a [*PolicyError] for the first field that is out of range.
func (p Policy) Validate() error {
	refuse := func(key string, value any, want string) error {
		return &PolicyError{Key: key, Problem: fmt.Sprintf("%v is out of range: use %s", value, want)}
	}
	const delayRange = "a duration from 0s to 7d"
	switch {
	case p.MaxAttempts < 1 || p.MaxAttempts > attemptLimit:
		return refuse("max_attempts", p.MaxAttempts, fmt.Sprintf("1 (no retry) to %d", attemptLimit))
	case p.ImmediateRetries < 0 || p.ImmediateRetries > immediateRetryLimit:
		return refuse("immediate_retries", p.ImmediateRetries, fmt.Sprintf("0 to %d", immediateRetryLimit))
	case p.InitialDelay < 0 || p.InitialDelay > DelayLimit:
		return refuse("initial_delay", p.InitialDelay, delayRange)
	case p.MaxDelay < 0 || p.MaxDelay > DelayLimit:
		return refuse("max_delay", p.MaxDelay, delayRange)
	case len(p.Delays) > delaysLimit:
		return refuse("delays", fmt.Sprint("a list of ", len(p.Delays)), fmt.Sprintf("at most %d, and max_attempts to repeat the last", delaysLimit))
	case len(p.Delays) > 0 && slices.Min(p.Delays) < 0:
		return refuse("delays", slices.Min(p.Delays), delayRange)
	case len(p.Delays) > 0 && slices.Max(p.Delays) > DelayLimit:
		return refuse("delays", slices.Max(p.Delays), delayRange)
	case len(p.Delays) == 0 && (math.IsNaN(p.Multiplier) || math.IsInf(p.Multiplier, 0) || p.Multiplier < 1):
		return refuse("multiplier", p.Multiplier, "1 (a constant delay) or more")
	case math.IsNaN(p.Jitter) || p.Jitter < 0 || p.Jitter > 1:
		return refuse("jitter", p.Jitter, "a fraction from 0 (none) to 1")
	}
	return nil
}

// Delay returns the wait after the given failed attempt, counted from 1.
func (p Policy) Delay(attempt int) time.Duration {
	if len(p.Delays) > 0 {
		listed := p.Delays[min(max(attempt, 1), len(p.Delays))-1]
		return min(p.backOff(listed, p.Jitter).NextBackOff(), DelayLimit)
	}
	// A backoff is stateful and the attempt may have been counted by another
	// process, so the schedule is replayed from its start.
	schedule := p.backOff(min(p.InitialDelay, p.MaxDelay), 0)
	delay := schedule.NextBackOff()
	for range attempt - 1 {
		next := schedule.NextBackOff()
		if next == delay {
			break
		}
		delay = next
	}
	// backoff applies jitter after its cap, so the cap is applied again.
	return min(p.backOff(delay, p.Jitter).NextBackOff(), p.MaxDelay)
}

func (p Policy) backOff(first time.Duration, jitter float64) *backoff.ExponentialBackOff {
	return backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(first),
		backoff.WithMultiplier(p.Multiplier),
		backoff.WithMaxInterval(p.MaxDelay),
		backoff.WithRandomizationFactor(jitter),
		backoff.WithMaxElapsedTime(0), // the default gives up after 15 minutes
	)
}

// Verdict is what a [Policy] makes of a failed attempt.
type Verdict int

// The verdicts. Both but Again end in a dead letter.
const (
	Again     Verdict = iota // make another attempt
	Exhausted                // the last attempt has been made
	Hopeless                 // the error is permanent
)

// Decision is the result of [Policy.Decide].
type Decision struct {
	Verdict Verdict
	// Delay is the wait before the next attempt, when the verdict is [Again].
	Delay time.Duration
	// Capped reports that [After] asked for more than [DelayLimit].
	Capped bool
}

// Decide returns what follows when the given attempt, counted from 1, fails with err.
// An error from [Discard] or [Defer] is no failed attempt, and is not for a policy to judge.
func (p Policy) Decide(attempt int, err error) Decision {
	if IsPermanent(err) {
		return Decision{Verdict: Hopeless}
	}
	if attempt >= p.MaxAttempts {
		return Decision{Verdict: Exhausted}
	}
	if delay, asked := askedDelay(err); asked {
		return Decision{Delay: min(max(delay, 0), DelayLimit), Capped: delay > DelayLimit}
	}
	return Decision{Delay: p.Delay(attempt)}
}

// RetryAtOnce reports whether the given handler call of an attempt, counted
// from 1, is followed by an immediate retry when it fails with err. An error
// with any mark but that of [Using] has already said when to try again.
func (p Policy) RetryAtOnce(call int, err error) bool {
	return call <= p.ImmediateRetries && !saysWhen(err)
}
