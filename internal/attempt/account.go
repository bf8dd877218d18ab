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

// Account is the record that one consumer keeps of one message.
type Account struct {
	deadletter.Record
}

// New returns the account of a message that has not failed before.
func New(topic, consumer string) *Account {
	return &Account{deadletter.Record{Version: deadletter.RecordVersion, Topic: topic, Consumer: consumer}}
}

// Open returns the account of a message that arrived with a record header.
func Open(header []byte, topic, consumer string) *Account {
	record, err := deadletter.ParseRecord(header)
	if err != nil || record.Consumer != consumer || record.Topic != topic {
		account := New(topic, consumer)
		account.Displaced = string(header)
		return account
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
	return &Account{record}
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

// Conceal gives msg the record header that it had before this consumer wrote its own.
func (a *Account) Conceal(msg *message.Message) {
	if a.Displaced == "" {
		delete(msg.Metadata, deadletter.RecordHeader)
	} else {
		msg.Metadata[deadletter.RecordHeader] = a.Displaced
	}
}

// Identify gives the record its id, made from the broker's own identity
// for the delivery, or random where that is empty.
func (a *Account) Identify(identity string, origin deadletter.Origin) {
	if identity != "" {
		identity = a.Topic + "\x00" + a.Consumer + "\x00" + identity
	}
	a.ID = deadletter.NewID(identity)
	if a.FirstFailedAt.IsZero() {
		a.Origin = origin
	}
}

// Fail enters the failure of the given attempt, and what policy makes of it:
// afterwards the record has either a Reason or a RetryAt.
func (a *Account) Fail(number int, err error, policy retry.Policy) retry.Decision {
	a.enter(number, err)
	decision := policy.Decide(number, err)
	switch decision.Verdict {
	case retry.Again:
		a.retryIn(decision.Delay)
	case retry.Exhausted:
		a.Reason = deadletter.ReasonExhausted
	case retry.Hopeless:
		a.Reason = deadletter.ReasonPermanent
	}
	return decision
}

// excusedDelay keeps a policy with no delay from spinning through an outage.
const excusedDelay = 250 * time.Millisecond

// Excuse enters a failure that spends no attempt, because it may not be the
// message's fault. err must not be permanent.
func (a *Account) Excuse(number int, err error, policy retry.Policy) retry.Decision {
	a.enter(number, err)
	a.Attempts = number - 1
	policy.MaxAttempts = number + 1
	decision := policy.Decide(number, err)
	a.retryIn(max(decision.Delay, excusedDelay))
	return decision
}

// retryIn rounds up to the record's precision, so that the retry is not early.
// No delay stays none, since SQS would round the remainder up to a second.
func (a *Account) retryIn(delay time.Duration) {
	if delay > 0 {
		delay += time.Millisecond - 1
	}
	a.RetryAt = a.FailedAt.Add(delay).Truncate(time.Millisecond)
}

// FailingSince returns when the message first failed since its last redrive,
// or zero if it has not. Stored times are rounded down, and this one up.
func (a *Account) FailingSince() time.Time {
	for _, failure := range a.History {
		if failure.Redrives == a.Redrives {
			return failure.At.Add(time.Millisecond)
		}
	}
	if a.Attempts == 0 && a.RetryAt.IsZero() {
		return time.Time{}
	}
	return a.FirstFailedAt.Add(time.Millisecond) // the history has been cut away
}

// Condemn enters a failure that ends in a dead letter whatever the policy.
func (a *Account) Condemn(number int, err error, reason deadletter.Reason) {
	a.enter(number, err)
	a.Reason = reason
}

// historyLimit bounds the history of a message that waits in the process,
// where no encoding cuts it between attempts.
const historyLimit = 128

func (a *Account) enter(number int, err error) {
	now := time.Now().UTC()
	if a.FirstFailedAt.IsZero() {
		a.FirstFailedAt = now
	}
	a.Attempts, a.FailedAt, a.RetryAt, a.Host = number, now, time.Time{}, hostname()
	// fmt survives an Error method that panics, as a typed nil's often does.
	a.Error, a.ErrorType, a.Stack = fmt.Sprint(err), typeOf(err), ""
	if panicked, ok := errors.AsType[*PanicError](err); ok {
		a.ErrorType, a.Stack = "panic", panicked.stack
	}
	if len(a.History) >= historyLimit {
		a.History = append(a.History[:historyLimit/2], a.History[historyLimit/2+1:]...)
		a.HistoryOmitted++
		a.Truncated = true
	}
	a.History = append(a.History, deadletter.Failure{Attempt: number, At: now, Error: a.Error, Redrives: a.Redrives})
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
