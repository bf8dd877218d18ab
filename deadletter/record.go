package deadletter

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/mulligan/mulligan/deadletter/internal/foreign"
	"github.com/mulligan/mulligan/internal/jsonobject"
)

// RecordHeader names the header, or SQS attribute, that holds a [Record] as JSON.
const RecordHeader = "mulligan-failure"

// RecordVersion is the format version that new records carry.
const RecordVersion = 1

// Reason says why a message became a dead letter.
type Reason string

// The reasons.
const (
	ReasonExhausted   Reason = "exhausted"   // its last attempt failed
	ReasonPermanent   Reason = "permanent"   // its handler returned a permanent error
	ReasonExpired     Reason = "expired"     // it was too old for another call
	ReasonCrashed     Reason = "crashed"     // it kills the process that handles it
	ReasonUndecodable Reason = "undecodable" // it could not be turned into a Watermill message
	ReasonBroker      Reason = "broker"      // the broker moved it, by a limit of its own
	ReasonUnknown     Reason = "unknown"     // it has no record that says
)

// Record is the history of one message's failures at one consumer. It travels with
// each waiting retry, which keeps the count durable, and then on the dead
// letter. Fields that this version does not know survive [ParseRecord] and
// [Record.Encode].
type Record struct {
	Version int
	// ID names the dead letter. It is not the Watermill UUID.
	ID       string
	Topic    string
	Consumer string
	// Reason is empty while the message waits for another attempt.
	Reason Reason
	// Error and ErrorType describe the last failure.
	Error     string
	ErrorType string
	// Attempts counts the failed attempts since the last redrive.
	Attempts int
	Redrives int
	Tally    Tally

	FirstFailedAt time.Time
	FailedAt      time.Time
	// RetryAt is when a waiting retry is due.
	RetryAt time.Time

	// History lists the failures, oldest first, across redrives.
	History []Failure
	// HistoryOmitted counts the failures that were cut from its middle.
	HistoryOmitted int

	Origin Origin
	// ReturnTo is the queue, or Kafka topic, that only the failed consumer reads.
	ReturnTo string
	// Format is empty for a letter that a Mulligan consumer wrote. Otherwise it
	// says what this record was pieced together from.
	Format Format

	// Run names the redrive that last sent the message back.
	Run string
	// Probe says what that redrive wants to hear from the consumer.
	Probe Probe
	// EditedAt is when an operator last replaced the payload.
	EditedAt time.Time
	// EditOf is the id of the letter whose payload that was.
	EditOf string
	// ImportedFor is the consumer into whose queue a letter with another's names was
	// imported. It is seen only by those who read that queue directly.
	ImportedFor string

	// Trace is the W3C traceparent of the first attempt that failed under
	// telemetry, which later ones continue.
	Trace string
	// Host is where the last attempt ran.
	Host string
	// Build is the version of the service that ran it, and is "version" in JSON.
	Build string
	// Stack is set when the last attempt panicked.
	Stack string
	// Displaced is what [RecordHeader] held when the message first arrived:
	// another consumer's record, or a damaged one.
	Displaced string
	// Truncated reports that something was cut to make the record fit.
	Truncated bool

	unknown jsonobject.Fields
}

// Tally is what [Record.Attempts] does not say of one round.
type Tally struct {
	// Round is the record's Redrives in that round. A redrive need not know of the
	// tally, which counts for nothing once the two differ.
	Round int
	// ByProfile counts the attempts that failed under each profile. The rest
	// failed under the consumer's own policy.
	ByProfile map[string]int
	// Since is the first failure or deferral of a round that follows a redrive, which the history may lose.
	Since time.Time
	// DeferredSince is the first of the deferrals since the last failed attempt.
	DeferredSince time.Time

	unknown jsonobject.Fields
}

// Failure is one failed attempt, or a deferral.
type Failure struct {
	Attempt int
	At      time.Time
	Error   string
	// Redrives is how often the message had been redriven by then.
	Redrives int
	// Profile is the one that it counted against, if any.
	Profile string

	unknown jsonobject.Fields
}

// Origin is where a message stood on the broker when it first failed.
type Origin struct {
	Partition  *int32
	Offset     *int64
	Exchange   string
	RoutingKey string
	MessageID  string
	// PublishedAt is the broker's timestamp on the first copy.
	PublishedAt time.Time
	// Withheld holds, as text, the headers and properties that are not sent on
	// because the broker would act on them.
	Withheld map[string]string

	unknown jsonobject.Fields
}

// ErrDamaged is wrapped by the error for a record that cannot be read.
var ErrDamaged = errors.New("damaged failure record")

// ParseRecord reads the value of a [RecordHeader]. A later version's record is read
// for the fields that this version knows.
func ParseRecord(data []byte) (Record, error) {
	if !utf8.Valid(data) {
		return Record{}, fmt.Errorf("%w: it is not UTF-8 text", ErrDamaged)
	}
	var r Record
	if err := r.UnmarshalJSON(data); err != nil {
		return Record{}, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	if err := r.check(); err != nil {
		return Record{}, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return r, nil
}

func (r Record) check() error {
	if r.Version < 1 {
		return errors.New("it has no version")
	}
	for _, count := range slices.AppendSeq([]int{r.Attempts, r.Redrives, r.HistoryOmitted}, maps.Values(r.Tally.ByProfile)) {
		if count < 0 || count > countLimit {
			return fmt.Errorf("%d is no possible count", count)
		}
	}
	return nil
}

// countLimit keeps a forged count from overflowing when it is next raised.
const countLimit = foreign.CountLimit
