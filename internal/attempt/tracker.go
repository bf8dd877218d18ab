package attempt

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/retry"
)

var hostname = sync.OnceValue(func() string {
	name, _ := os.Hostname() // the record does without it
	return name
})

// Tracker keeps one consumer's failure record of one message up to date.
type Tracker struct {
	deadletter.Record
}

// NewTracker returns the tracker of a message that has not failed before.
func NewTracker(topic, consumer string) *Tracker {
	return &Tracker{deadletter.Record{Version: deadletter.RecordVersion, Topic: topic, Consumer: consumer}}
}

// Resume returns the tracker of a message that arrived with a record header.
func Resume(header []byte, topic, consumer string) *Tracker {
	record, err := deadletter.ParseRecord(header)
	if err != nil || record.Consumer != consumer || record.Topic != topic {
		tracker := NewTracker(topic, consumer)
		tracker.Displaced = string(header)
		return tracker
	}
	if len(header) > deadletter.MaxRecordSize {
		// No consumer writes so much, and parsed it can take many times its size while the message waits.
		record, _ = deadletter.ParseRecord(record.Encode(deadletter.MaxRecordSize))
	}
	if record.Reason != "" {
		// Something else moved a dead letter back. It may have made several
		// copies, so this one gives up the id.
		record.ID, record.Reason, record.Attempts, record.RetryAt = "", "", 0, time.Time{}
		record.Run, record.Probe, record.Format = "", "", ""
		record.Redrives++
	}
	record.RetryAt = cappedRetryAt(record)
	return &Tracker{record}
}

// clockSkew is how far ahead the clock of a host that asks for the longest wait may run.
const clockSkew = time.Hour

// cappedRetryAt is no later than a consumer could have asked for. Any consumer
// can ask for the longest wait, by [retry.After], whatever its policy.
//
// The cap never counts from now: a retry that waits by visibility comes back
// with the same header, and would start its wait again each time.
func cappedRetryAt(record deadletter.Record) time.Time {
	due := record.RetryAt
	latest := record.FailedAt.Add(retry.DelayLimit + time.Millisecond) // retryIn rounds up
	if !record.FailedAt.IsZero() && due.After(latest) {
		due = latest
	}
	if time.Until(due) > retry.DelayLimit+clockSkew {
		return time.Time{}
	}
	return due
}

// HideRecord gives msg the record header that it had before this consumer wrote its own.
func (t *Tracker) HideRecord(msg *message.Message) {
	if t.Displaced == "" {
		delete(msg.Metadata, deadletter.RecordHeader)
	} else {
		msg.Metadata[deadletter.RecordHeader] = t.Displaced
	}
}

// Identify gives the record its id, made from the broker's own identity
// for the delivery, or random where that is empty.
func (t *Tracker) Identify(identity string, origin deadletter.Origin) {
	if identity != "" {
		identity = t.Topic + "\x00" + t.Consumer + "\x00" + identity
	}
	t.ID = deadletter.NewID(identity)
	if t.FirstFailedAt.IsZero() {
		t.Origin = origin
	}
}

// Fail enters the failure of the given attempt, and what policy makes of it:
// afterwards the record has either a Reason or a RetryAt.
func (t *Tracker) Fail(number int, err error, policy retry.Policy) retry.Decision {
	t.addFailure(number, err)
	decision := policy.Decide(number, err)
	switch decision.Verdict {
	case retry.Again:
		t.retryIn(decision.Delay)
	case retry.Exhausted:
		t.Reason = deadletter.ReasonExhausted
	case retry.Hopeless:
		t.Reason = deadletter.ReasonPermanent
	}
	return decision
}

// uncountedDelay keeps a policy with no delay from spinning through an outage.
const uncountedDelay = 250 * time.Millisecond

// FailUncounted enters a failure that spends no attempt, because it may not be the
// message's fault. err must not be permanent.
func (t *Tracker) FailUncounted(number int, err error, policy retry.Policy) retry.Decision {
	t.addFailure(number, err)
	t.Attempts = number - 1
	policy.MaxAttempts = number + 1
	decision := policy.Decide(number, err)
	t.retryIn(max(decision.Delay, uncountedDelay))
	return decision
}

// retryIn rounds up to the record's precision, so that the retry is not early.
// No delay stays none, since SQS would round the remainder up to a second.
func (t *Tracker) retryIn(delay time.Duration) {
	if delay > 0 {
		delay += time.Millisecond - 1
	}
	t.RetryAt = t.FailedAt.Add(delay).Truncate(time.Millisecond)
}

// FailingSince returns when the message first failed since its last redrive,
// or zero if it has not. Stored times are rounded down, and this one up.
func (t *Tracker) FailingSince() time.Time {
	for _, failure := range t.History {
		if failure.Redrives == t.Redrives {
			return failure.At.Add(time.Millisecond)
		}
	}
	if t.Attempts == 0 && t.RetryAt.IsZero() {
		return time.Time{}
	}
	return t.FirstFailedAt.Add(time.Millisecond) // the history has been cut away
}

// FailForGood enters a failure that ends in a dead letter whatever the policy.
func (t *Tracker) FailForGood(number int, err error, reason deadletter.Reason) {
	t.addFailure(number, err)
	t.Reason = reason
}

// historyLimit bounds the history of a message that waits in the process,
// where no encoding cuts it between attempts.
const historyLimit = 128

func (t *Tracker) addFailure(number int, err error) {
	now := time.Now().UTC()
	if t.FirstFailedAt.IsZero() {
		t.FirstFailedAt = now
	}
	t.Attempts, t.FailedAt, t.RetryAt, t.Host = number, now, time.Time{}, hostname()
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
	t.History = append(t.History, deadletter.Failure{Attempt: number, At: now, Error: t.Error, Redrives: t.Redrives})
}

// typeOf names the first type in err's chain that is more than a wrapper.
func typeOf(err error) string {
	for {
		name := fmt.Sprintf("%T", err)
		wrapper := strings.HasPrefix(name, "*fmt.") || strings.HasPrefix(name, "*retry.") || strings.HasPrefix(name, "*backoff.")
		if !wrapper || errors.Unwrap(err) == nil {
			return name
		}
		err = errors.Unwrap(err)
	}
}

// ShorterRecord returns the next form of record to try, after a broker has refused
// a message with the given one for its size. It returns nil when none is shorter.
func ShorterRecord(record *deadletter.Record, refused []byte) []byte {
	for _, limit := range []int{1024, 0} { // 0 gives the minimal record
		if shorter := record.Encode(limit); len(shorter) < len(refused) {
			return shorter
		}
	}
	return nil
}
