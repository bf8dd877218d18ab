package attempt

import (
	"context"
	"fmt"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/mulligan/mulligan/internal/wait"
	"github.com/mulligan/mulligan/retry"
)

// DeadLetterSuffix follows TOPIC-CONSUMER in the default name of a dead-letter queue.
const DeadLetterSuffix = "-dlq"

// Rules are the parts of a consumer's config that say when its handler is called, and
// what follows a failure. They do not change once they are in use.
type Rules struct {
	// Name tells the consumer from every other, on any broker: its service, if any, and its base name.
	Name     string
	Policy   retry.Policy
	Profiles map[string]retry.Policy
	// ByText mark the errors that have no mark. The first that matches stands.
	ByText []TextRule
	// Timeout bounds one handler call; 0 means none.
	Timeout time.Duration
	// ExpiresAfter is how long after its publishing a message may get a call; 0 means for ever.
	ExpiresAfter time.Duration
	// Concurrency bounds the calls at once; 0 means that the subscriber does.
	Concurrency int
	// Limiter has a token for each call. It is nil without a rate limit.
	Limiter *rate.Limiter
}

// TextRule marks the errors that contain a text.
type TextRule struct {
	// Text is in lower case.
	Text string
	Mark func(error) error
}

// Mark applies the rules by text.
func (r *Rules) Mark(err error) error {
	if len(r.ByText) == 0 {
		return err
	}
	return retry.Classifier(func(err error) error {
		text := strings.ToLower(fmt.Sprint(err))
		for _, rule := range r.ByText {
			if strings.Contains(text, rule.Text) {
				return rule.Mark(err)
			}
		}
		return err
	}).Classify(err)
}

// PolicyFor returns the profile that err names or, if there is none such, "" and the consumer's own policy.
func (r *Rules) PolicyFor(err error) (profile string, _ retry.Policy) {
	return r.policyNamed(retry.ProfileOf(err))
}

func (r *Rules) policyNamed(profile string) (string, retry.Policy) {
	if policy, ok := r.Profiles[profile]; ok {
		return profile, policy
	}
	return "", r.Policy
}

// MayRetryAtOnce reports whether any failure of the given call of an attempt leads to an immediate retry.
func (r *Rules) MayRetryAtOnce(call int) bool {
	return call <= MostImmediateRetries(r.Policy, r.Profiles)
}

// MostImmediateRetries is how many one attempt can have, whichever profile it fails under.
func MostImmediateRetries(policy retry.Policy, profiles map[string]retry.Policy) int {
	most := policy.ImmediateRetries
	for _, profile := range profiles {
		most = max(most, profile.ImmediateRetries)
	}
	return most
}

// mostAttempts is what a message gets that uses up every retry of every profile.
func (r *Rules) mostAttempts() int {
	most := r.Policy.MaxAttempts
	for _, profile := range r.Profiles {
		most += profile.MaxAttempts - 1
	}
	return most
}

// AwaitRate waits until the rate limit allows a call. It returns false if ctx ends
// or abort is closed first.
func (r *Rules) AwaitRate(ctx context.Context, abort <-chan struct{}) bool {
	if r.Limiter == nil {
		return true
	}
	// The limiter's own Wait would fail at once for a deadline that comes too soon.
	reservation := r.Limiter.Reserve()
	delay := reservation.Delay()
	if delay == 0 || wait.SleepUnless(ctx, delay, abort) {
		return true
	}
	reservation.Cancel()
	return false
}
