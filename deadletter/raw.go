package deadletter

import (
	"cmp"
	"fmt"
	"time"

	"github.com/mulligan/mulligan/deadletter/internal/foreign"
)

// Raw is a message as a driver finds it in a dead-letter queue, whoever put it there.
type Raw struct {
	Message
	// Record is the value of [RecordHeader], or nil.
	Record []byte
	// Identity is the broker's own name for the message, or empty.
	Identity string
	// At is when the message arrived, or zero if the broker does not say.
	At time.Time
	// ExpiresAt is when the broker will delete the message, or zero if it never
	// will or does not say.
	ExpiresAt time.Time
	// Origin is what the broker knows of where the message was first published.
	Origin Origin
	// Move is set when the broker itself moved the message.
	Move *Move
}

// Move is a broker's own report on a message that it dead-lettered.
type Move struct {
	// Queue is where the message was, or empty if that is not known.
	Queue string
	// Why completes "moved by the broker: ".
	Why string
	// Deliveries is 0 if it is not known.
	Deliveries int
}

// Limits on what is taken from another tool's headers, under which the record
// fits as it is. The headers themselves stay whole.
const (
	foreignErrorLimit = 1024
	foreignStackLimit = 3072
)

// Letter reads the message's failure record or, where it has no complete one,
// pieces one together and sets its Format. The ID is left empty where the
// message has neither a record nor an identity.
func (raw Raw) Letter() Letter {
	var own Record
	var damage error
	if raw.Record != nil {
		own, damage = ParseRecord(raw.Record)
		if damage == nil && own.Reason != "" && own.ID != "" {
			return Letter{Record: own, Message: raw.Message, ExpiresAt: raw.ExpiresAt}
		}
	}

	var r Record
	if damage != nil {
		r = raw.unexplained(FormatDamaged, damage.Error())
		r.Displaced = string(raw.Record)
	} else {
		r = raw.lastFailure(own)
	}
	if r.ID == "" && raw.Identity != "" {
		r.ID = NewID(raw.Identity)
	}
	return Letter{Record: r.normalized(), Message: raw.Message, ExpiresAt: raw.ExpiresAt}
}

// lastFailure describes what put the message here. It may have the headers of
// another tool, of a waiting retry and of the broker, of which the latest decides.
func (raw Raw) lastFailure(own Record) Record {
	other := raw.foreignFailure()
	switch {
	case raw.Record != nil && (other == nil || raw.retriedSince(other, own)):
		// A waiting retry, which something other than its consumer has moved here.
		own.Reason, own.Format, own.RetryAt = cmp.Or(own.Reason, ReasonBroker), FormatBroker, time.Time{}
		own.ReturnTo = cmp.Or(own.ReturnTo, raw.movedFrom())
		return own
	case other != nil && !raw.movedSince(other):
		return raw.recordOf(other)
	case raw.Move != nil:
		r := raw.unexplained(FormatBroker, "moved by the broker: "+raw.Move.Why)
		r.Reason, r.Attempts, r.Displaced = ReasonBroker, raw.Move.Deliveries, string(raw.Record)
		if other != nil {
			r.Error += "; before that: " + other.Error
		}
		return r
	default:
		return raw.unexplained(FormatNone, "no failure record")
	}
}

// retriedSince reports whether a Mulligan consumer had the message after the other tool.
func (raw Raw) retriedSince(other *foreign.Failure, own Record) bool {
	if other.FailedAt.IsZero() {
		// No other tool reads a retry that waits. One may read a redriven message, which has no RetryAt.
		return other.Fresh || !own.RetryAt.IsZero() || raw.Move != nil
	}
	return own.FailedAt.After(other.FailedAt)
}

// clockSlack is how far a tool's clock may be behind the broker's.
const clockSlack = time.Minute

// movedSince reports whether the broker is known to have moved the message after
// the other tool gave it up. A tool may copy the headers of an earlier move.
func (raw Raw) movedSince(other *foreign.Failure) bool {
	return raw.Move != nil && (other.Fresh || !other.FailedAt.IsZero() && raw.At.After(other.FailedAt.Add(clockSlack)))
}

func (raw Raw) unexplained(format Format, why string) Record {
	return Record{
		Version: RecordVersion, Reason: ReasonUnknown, Format: format, Error: why,
		FailedAt: raw.At, Origin: raw.Origin, ReturnTo: raw.movedFrom(),
	}
}

func (raw Raw) movedFrom() string {
	if raw.Move == nil {
		return ""
	}
	return raw.Move.Queue
}

// normalized returns r as it would be read back once stored, so that a letter is
// the same before an export and after the import.
func (r Record) normalized() Record {
	r.Truncated = r.Truncated || len(r.Error) > foreignErrorLimit || len(r.Stack) > foreignStackLimit
	r.Error, r.Stack = cut(r.Error, foreignErrorLimit), cut(r.Stack, foreignStackLimit)
	if r.FirstFailedAt.IsZero() {
		r.FirstFailedAt = r.FailedAt
	}
	if len(r.History) == 0 {
		r.History = []Failure{{Attempt: r.Attempts, At: r.FailedAt, Error: r.Error}}
	}
	stored, err := ParseRecord(r.Encode(MaxRecordSize - idRoom))
	if err != nil {
		return Record{Version: RecordVersion, ID: r.ID, Reason: ReasonUnknown, Format: FormatDamaged, Error: fmt.Sprint(err)}
	}
	return stored
}

// idRoom leaves space for an id that is yet to be given.
const idRoom = 32
