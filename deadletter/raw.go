package deadletter

import (
	"cmp"
	"fmt"
	"time"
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

// Move is a broker's own account of a message that it dead-lettered.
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
		if own, damage = ParseRecord(raw.Record); damage == nil && own.Reason != "" && own.ID != "" {
			return Letter{Record: own, Message: raw.Message, ExpiresAt: raw.ExpiresAt}
		}
	}

	r := Record{Version: RecordVersion, Reason: ReasonUnknown, FailedAt: raw.At, Origin: raw.Origin, Format: FormatNone}
	switch tool := toolOf(raw.Message); {
	case damage != nil:
		r.Format, r.Error, r.Displaced = FormatDamaged, damage.Error(), string(raw.Record)
	case tool != nil:
		r.Format = tool.format
		tool.read(raw.Message, &r)
	case raw.Record != nil:
		// A waiting retry, which something other than its consumer has moved here.
		r = own
		r.Reason, r.Format, r.RetryAt = cmp.Or(r.Reason, ReasonBroker), FormatBroker, time.Time{}
	case raw.Move != nil:
		r.Reason, r.Format, r.Attempts = ReasonBroker, FormatBroker, raw.Move.Deliveries
		r.Error = "moved by the broker: " + raw.Move.Why
	default:
		r.Error = "no failure record"
	}
	if raw.Move != nil {
		r.ReturnTo = cmp.Or(r.ReturnTo, raw.Move.Queue)
	}
	if r.ID == "" && raw.Identity != "" {
		r.ID = NewID(raw.Identity)
	}
	return Letter{Record: r.tidied(), Message: raw.Message, ExpiresAt: raw.ExpiresAt}
}

// tidied returns r as it would be read back once stored, so that a letter is
// the same before an export and after the import.
func (r Record) tidied() Record {
	r.Truncated = r.Truncated || len(r.Error) > foreignErrorLimit || len(r.Stack) > foreignStackLimit
	r.Error, r.Stack = cut(r.Error, foreignErrorLimit), cut(r.Stack, foreignStackLimit)
	if r.FirstFailedAt.IsZero() {
		r.FirstFailedAt = r.FailedAt
	}
	if len(r.History) == 0 {
		r.History = []Failure{{Attempt: r.Attempts, At: r.FailedAt, Error: r.Error}}
	}
	tidy, err := ParseRecord(r.Encode(MaxRecordSize - idRoom))
	if err != nil {
		return Record{Version: RecordVersion, ID: r.ID, Reason: ReasonUnknown, Format: FormatDamaged, Error: fmt.Sprint(err)}
	}
	return tidy
}

// idRoom leaves space for an id that is yet to be given.
const idRoom = 32
