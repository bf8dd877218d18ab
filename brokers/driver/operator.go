package driver

import (
	"context"
	"time"

	"github.com/mulligan/mulligan/deadletter"
)

// Operator is the part of a [Broker] that looks into queues and moves dead
// letters. A queue here is one topic on Kafka. Its name is the broker's own,
// and it need not belong to any route: it may be another tool's.
type Operator interface {
	// Browse begins a scan of the messages that are in queue now. ctx bounds the
	// start alone. With ReadOnly it reads none until Next is called, and creates
	// nothing. A missing queue is an error from [Missing].
	Browse(ctx context.Context, queue string, access deadletter.Access) (Cursor, error)
	// Lock waits until no other caller, in any process, holds the lock of a
	// dead-letter queue. If ctx ends first, the error wraps deadletter.ErrBusy. The
	// lock of a holder that dies or freezes ends by itself within 30 seconds.
	Lock(ctx context.Context, queue string) (Lock, error)
	// Send stores parcels, in order, and returns a result for each: nil once the
	// broker has confirmed it, or an error that wraps [ErrTooLarge] or
	// deadletter.ErrUndeliverable where the cause is that parcel's own. Sending a
	// parcel twice stores it twice.
	Send(ctx context.Context, to Address, parcels []Parcel) []error
	// Shares reports whether more than one consumer can read what is sent to an
	// address, as any can on Kafka. It does no I/O.
	Shares(to Address) bool
	// AsStored returns msg as Browse would return it after Send. The two differ
	// for a message from another kind of broker, with headers that this one has
	// no room for.
	AsStored(msg deadletter.Message) deadletter.Message
	// Listen starts to read a receipt queue. The name may be one that has not been
	// through [Broker.Resolve]. ctx bounds the start alone.
	Listen(ctx context.Context, queue string) (Listener, error)
	// Measure creates nothing, and receives no message that receiving would alter.
	Measure(ctx context.Context, route Route) (Stats, error)
}

// Lock is the sole right to remove letters from one queue.
type Lock interface {
	// Err is nil while no other can hold the lock. It does no I/O.
	Err() error
	Unlock(ctx context.Context) error
}

// Identifier is a [Broker] that has a name for itself, by which the archive
// knows it at any address.
type Identifier interface {
	Identify(ctx context.Context, route Route) (Identity, error)
}

// Identity is a broker's name for itself.
type Identity struct {
	// ID is empty if this broker has none.
	ID string
	// Changeable is set where one broker may give different IDs, by node or after
	// a restart. One at the same address is then taken for the same broker.
	Changeable bool
}

// Trimmer is a [Broker] that goes on storing the letters that were removed.
type Trimmer interface {
	// Trim deletes those that are old enough, where it has the permission, and never
	// another letter. The caller holds the queue's lock.
	Trim(ctx context.Context, queue string) error
}

// Address is where [Operator.Send] delivers. One of its forms is set.
type Address struct {
	// Queue reaches that queue and no other.
	Queue string
	// Topic reaches every consumer of the topic, as [Broker.Publish] does.
	Topic string
	// Exchange, with RoutingKey, means something on RabbitMQ alone.
	Exchange, RoutingKey string
}

// Parcel is a message to be stored as it is.
type Parcel struct {
	deadletter.Message
	// Record goes into the record header, unless it is nil.
	Record []byte
	// Partition is where on Kafka the message was first written, if it goes back to that topic.
	Partition *int32
}

// ScanLimit is the most messages that a [Cursor] may hide at once.
const ScanLimit = 50_000

// Cursor is a deadletter.Cursor over raw messages, and makes the same promises.
// It ends even while messages keep arriving, and leaves those alone. Its memory
// does not grow with the payloads that it has returned, nor while its reader is slow.
type Cursor interface {
	Size() int
	// Next returns at most a few MiB, or io.EOF. After that, a cursor with a
	// Shortfall is asked again if messages have been removed.
	Next(ctx context.Context) ([]Found, error)
	Shortfall() string
	Remove(ctx context.Context, handles []string) error
	Arrivals(ctx context.Context) (int, error)
	Close(ctx context.Context) error
}

// Found is a message that a [Cursor] has returned.
type Found struct {
	deadletter.Raw
	// Handle is for [Cursor.Remove].
	Handle string
	// Spent and Due are as in [Envelope], for a retry that waits in its place.
	Spent int
	Due   time.Time
}

// Listener reads a receipt queue. It returns at least all that is written
// after it has started, and may take what it returns off the queue.
type Listener interface {
	// Next waits for messages and returns their payloads.
	Next(ctx context.Context) ([][]byte, error)
	Close() error
}

// Stats are the sizes of a route's queues. Nil is what the broker cannot tell
// or confirm.
type Stats struct {
	// Backlog counts the messages that are ready for the consumer, or in its hands.
	Backlog *int `json:"backlog"`
	// Waiting counts the retries.
	Waiting     *int `json:"waiting"`
	DeadLetters *int `json:"dead_letters"`
	// Missed counts the messages that the broker has deleted unfinished, and that the
	// consumer has yet to find gone. Only Kafka can tell.
	Missed int `json:"missed,omitempty"`
	// Oldest is when the oldest dead letter arrived. It is nil if there is none.
	Oldest *time.Time `json:"oldest"`
	// Retention is how long the broker keeps a dead letter. It is 0 if that is for
	// ever, or is not known.
	Retention time.Duration `json:"-"`
	// InFlight is the part of Backlog that is in a consumer's hands.
	InFlight *int `json:"in_flight"`
	// The rest is set by package brokers, and not by a driver. Paused is nil unless an
	// operator has paused the consumer, and PauseUnknown says why that could not be learnt.
	Paused       *Pause `json:"paused"`
	PauseUnknown string `json:"pause_unknown,omitempty"`
	// Drain is set for a consumer that drains an old broker.
	Drain *Drain `json:"drain_from,omitempty"`
}

// Drain is the part of a consumer's [Stats] that is on its old broker.
type Drain struct {
	Broker      string `json:"broker"`
	Backlog     *int   `json:"backlog"`
	Waiting     *int   `json:"waiting"`
	DeadLetters *int   `json:"dead_letters"`
	// Empty is set once all three are known to be 0.
	Empty bool `json:"empty"`
}
