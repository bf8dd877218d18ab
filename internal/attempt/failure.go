package attempt

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/retry"
)

const (
	// DeferralLimit is how long a message may go on being deferred, unless it expires by its age.
	DeferralLimit = 24 * time.Hour
	// uncountedDelay keeps a call that spends no attempt from being repeated in a tight loop.
	uncountedDelay = 250 * time.Millisecond
	// historyLimit bounds the history of a message that waits in the process,
	// where no encoding cuts it between attempts.
	historyLimit = 128
)

var hostname = sync.OnceValue(func() string {
	name, _ := os.Hostname() // the record does without it
	return name
})

// Failure is an attempt that has ended in an error.
type Failure struct {
	Number int
	Err    error
	// Final allows no further attempt, whatever the policy.
	Final bool
	// Uncounted spends no attempt, because the failure may not be the message's
	// fault. Err must not be permanent.
	Uncounted bool
	// LeastWait is for an uncounted failure.
	LeastWait time.Duration
	// Expires is when the message may get no more calls, or zero.
	Expires time.Time
}

// Fail enters a failure or a deferral, and what the rules make of it: afterwards the record
// has either a Reason or a RetryAt. log hears of a mark that could not be obeyed.
func (t *Tracker) Fail(rules *Rules, f Failure, log *slog.Logger) {
	var capped bool
	if delay, deferred := retry.DeferredFor(f.Err); deferred && !f.Final {
		capped = t.deferBy(delay, f)
	} else {
		capped = t.applyPolicy(rules, f)
	}
	if capped {
		log.Warn("the handler asked for a longer wait than the limit; the delay is capped", "id", t.ID, "limit", retry.DelayLimit)
	}
	if name := retry.ProfileOf(f.Err); name != "" && rules.Profiles[name].MaxAttempts == 0 {
		log.Error("retry.Using names a profile that the config does not have, so the consumer's own policy applies: add it under profiles", "id", t.ID, "profile", name)
	}
}

func (t *Tracker) applyPolicy(rules *Rules, f Failure) (capped bool) {
	profile, policy := rules.PolicyFor(f.Err)
	nth := t.nthUnder(profile, f.Number)
	if f.Uncounted {
		policy.MaxAttempts = nth + 1
	} else if f.Final || f.Number >= rules.mostAttempts() { // in case a record has lost its tally
		policy.MaxAttempts = nth
	}
	decision := policy.Decide(nth, f.Err)

	t.addFailure(f.Number, f.Err, profile)
	t.Tally.DeferredSince = time.Time{}
	if f.Uncounted {
		t.Attempts, nth, decision.Delay = f.Number-1, nth-1, max(decision.Delay, uncountedDelay, f.LeastWait)
	}
	if profile != "" {
		counts := map[string]int{}
		maps.Copy(counts, t.Tally.ByProfile) // a hook may have kept the old map
		counts[profile], t.Tally.ByProfile = nth, counts
	}
	switch decision.Verdict {
	case retry.Again:
		t.retryIn(decision.Delay, f.Expires)
	case retry.Exhausted:
		t.Reason = deadletter.ReasonExhausted
	case retry.Hopeless:
		t.Reason = deadletter.ReasonPermanent
	}
	return decision.Capped
}

func (t *Tracker) deferBy(asked time.Duration, f Failure) (capped bool) {
	t.addFailure(f.Number, f.Err, "")
	t.Attempts = f.Number - 1
	if t.Tally.DeferredSince.IsZero() {
		t.Tally.DeferredSince = t.FailedAt
	}
	delay := min(max(asked, uncountedDelay), retry.DelayLimit)
	if f.Expires.IsZero() && t.FailedAt.Add(delay).Sub(t.Tally.DeferredSince) > DeferralLimit {
		t.Reason = deadletter.ReasonExpired
		return false
	}
	t.retryIn(delay, f.Expires)
	return asked > retry.DelayLimit
}

// retryIn rounds up to the record's precision, so that the retry is not early.
// No delay stays none, since SQS would round the remainder up to a second.
// A message that expires first comes back then, to be dead-lettered.
func (t *Tracker) retryIn(delay time.Duration, expires time.Time) {
	if !expires.IsZero() {
		delay = min(delay, expires.Sub(t.FailedAt))
		if !expires.After(t.FailedAt) {
			t.Reason = deadletter.ReasonExpired
			return
		}
	}
	if delay > 0 {
		delay += time.Millisecond - 1
	}
	t.RetryAt = t.FailedAt.Add(delay).Truncate(time.Millisecond)
}

// nthUnder returns which of a profile's attempts the given one is. Those that only
// the broker has counted may have been anyone's, and are taken for this profile's.
func (t *Tracker) nthUnder(profile string, number int) int {
	if profile != "" {
		return t.Tally.ByProfile[profile] + number - t.Attempts
	}
	for _, count := range t.Tally.ByProfile {
		number -= count
	}
	return max(number, 1)
}

// IsLast reports whether a profile, or else the consumer's policy, allows no attempt after the given one.
func (t *Tracker) IsLast(rules *Rules, number int, profile string) bool {
	profile, policy := rules.policyNamed(profile)
	return t.nthUnder(profile, number) >= policy.MaxAttempts || number >= rules.mostAttempts()
}

// Info describes the given attempt, which has yet to end.
func (t *Tracker) Info(rules *Rules, number int) retry.Info {
	var profile string
	if n := len(t.History); n > 0 && t.History[n-1].Redrives == t.Redrives {
		profile = t.History[n-1].Profile
	}
	return retry.Info{
		ID: t.ID, Attempt: number, Last: t.IsLast(rules, number, profile),
		PublishedAt: t.Origin.PublishedAt, FirstFailedAt: t.FirstFailedAt, Redrives: t.Redrives,
	}
}

// IsDeferred reports whether the last call ended in a deferral.
func (t *Tracker) IsDeferred() bool { return !t.Tally.DeferredSince.IsZero() }

// LogRetry tells of the wait that follows a failure or a deferral.
func (t *Tracker) LogRetry(log *slog.Logger) {
	text, number := "attempt failed; the message will be retried", t.Attempts
	if t.IsDeferred() {
		text, number = "message deferred", number+1
	}
	log.Info(text, "id", t.ID, "attempt", number, "error", t.Error, "retry_at", t.RetryAt)
}

// LogDiscard tells of a message that ends with no dead letter.
func LogDiscard(log *slog.Logger, id string, number int, err error) {
	log.Info("message discarded", "id", id, "attempt", number, "error", fmt.Sprint(err))
}

// FailForGood enters a failure that ends in a dead letter whatever the policy.
func (t *Tracker) FailForGood(number int, err error, reason deadletter.Reason) {
	t.addFailure(number, err, "")
	t.Reason = reason
}

// Expire makes a dead letter of a message that is too old for the given attempt. If an
// earlier one has failed, that error stays, since it is what kept the message so long.
func (t *Tracker) Expire(number int, limit time.Duration) {
	if t.FailingSince().IsZero() {
		t.addFailure(number, fmt.Errorf("the message is older than expires_after, %v", limit), "")
		t.ErrorType = ""
	}
	t.Attempts, t.Reason, t.RetryAt = number-1, deadletter.ReasonExpired, time.Time{}
}

func (t *Tracker) addFailure(number int, err error, profile string) {
	now := time.Now().UTC()
	if t.FirstFailedAt.IsZero() {
		t.FirstFailedAt = now
	}
	if t.Redrives > 0 && t.Tally.Since.IsZero() {
		t.Tally.Since = cmp.Or(t.FailingSince(), now)
	}
	t.Attempts, t.FailedAt, t.RetryAt, t.Host = number, now, time.Time{}, hostname()
	t.Tally.Round, t.Build = t.Redrives, cmp.Or(t.OwnBuild, builtVersion())
	// fmt survives an Error method that panics, as a typed nil's often does.
	t.Error, t.ErrorType, t.Stack = fmt.Sprint(err), typeOf(err), ""
	if panicked, ok := errors.AsType[*PanicError](err); ok {
		t.ErrorType, t.Stack = "panic", panicked.stack
	}
	if len(t.History) >= historyLimit {
		t.History = append(t.History[:historyLimit/2], t.History[historyLimit/2+1:]...)
		t.HistoryOmitted++
		t.Truncated = true
	}
	t.History = append(t.History, deadletter.Failure{Attempt: number, At: now, Error: t.Error, Redrives: t.Redrives, Profile: profile})
}

// typeOf names the first type in err's chain that is more than a wrapper.
func typeOf(err error) string {
	for {
		name := reflect.TypeOf(err).String()
		wrapper := strings.HasPrefix(name, "*fmt.") || strings.HasPrefix(name, "*retry.") || strings.HasPrefix(name, "*backoff.")
		if !wrapper || errors.Unwrap(err) == nil {
			return name
		}
		err = errors.Unwrap(err)
	}
}
