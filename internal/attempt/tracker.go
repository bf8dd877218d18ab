package attempt

import (
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/retry"
)

// Tracker keeps one consumer's failure record of one message up to date.
type Tracker struct {
	deadletter.Record
	// OwnBuild is this service's version, for the failures that it enters. Empty means that of Go's build info.
	OwnBuild string
}

// NewTracker returns the tracker of a message that has not failed before.
func NewTracker(topic, consumer string) *Tracker {
	return &Tracker{Record: deadletter.Record{Version: deadletter.RecordVersion, Topic: topic, Consumer: consumer}}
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
	if record.Tally.Round != record.Redrives {
		record.Tally = deadletter.Tally{}
	}
	record.RetryAt = cappedRetryAt(record)
	return &Tracker{Record: record}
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

// NewID makes a record's id from the broker's own identity for the delivery, or at
// random where that is empty.
func NewID(topic, consumer, identity string) string {
	if identity != "" {
		identity = topic + "\x00" + consumer + "\x00" + identity
	}
	return deadletter.NewID(identity)
}

// Identify gives the record its id and, if the message has never failed, its origin.
func (t *Tracker) Identify(id string, origin deadletter.Origin) {
	t.ID = id
	if t.FirstFailedAt.IsZero() {
		t.Origin = origin
	}
}

// FailingSince returns when the message first failed since its last redrive,
// or zero if it has not. Stored times are rounded down, and this one up.
func (t *Tracker) FailingSince() time.Time {
	if !t.Tally.Since.IsZero() {
		return t.Tally.Since.Add(time.Millisecond)
	}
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
