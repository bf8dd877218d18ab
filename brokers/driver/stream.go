package driver

import (
	"context"
	"math"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/deadletter"
)

// Stream is one subscription to a route: its new messages and its due retries.
type Stream interface {
	Flow() Flow
	// Receive waits for deliveries and returns at most limit, in the broker's
	// order. What it returns is settled even if ctx has ended meanwhile.
	//
	// An error says what is wrong, and shows in the health check. Receive is
	// then called again for ever, with a backoff that the call's own time counts
	// towards: it must try to reconnect, and return as soon as it has, with no
	// deliveries if there are none.
	Receive(ctx context.Context, limit int) ([]Delivery, error)
	// Close is called once, when no Receive is running and every delivery has
	// been settled. It flushes the acknowledgements, and gives back to the
	// broker what was released or never handed out.
	Close(ctx context.Context) error
}

// Throttled is a [Stream] that can stop delivering before [Flow.Window] is full.
type Throttled interface {
	// Full reports whether new messages, or those of one partition, must wait until
	// some are settled. It may run beside any other call, and does no I/O.
	Full() bool
}

// Prefetcher is a [Stream] whose broker sends deliveries before Receive asks for them.
type Prefetcher interface {
	// Prefetch bounds how many deliveries the stream has unsettled, received or not. It
	// needs least to fill its batches, and can start most within its rate limit; 0 is no
	// bound, and most outranks least. It may run beside any other call, and does no I/O.
	Prefetch(least, most int)
}

// Expiring is a [Stream] whose broker deletes messages by age or size, read or not, and shows that it has.
type Expiring interface {
	// Missed counts those that this stream has found gone before they were finished.
	// It may run beside any other call, and does no I/O.
	Missed() int64
}

// Flow says how a stream likes to be read. Batch, Window and Receivers are at least 1.
type Flow struct {
	// Batch is the most to ask of one Receive. The subscriber waits a moment
	// for room for a whole batch.
	Batch int
	// ReadAhead is how many deliveries may be taken beyond the free workers.
	ReadAhead int
	// Window is the most deliveries to hold unsettled, including those that
	// wait for their key or for a write, but not those in a handler's batches.
	// It is at least the route's concurrency.
	Window int
	// Receivers is how many calls of Receive may run at once. With more than
	// one, deliveries have no order but what the broker itself enforces.
	Receivers int
	// TimeStep is what the broker rounds the time of publishing down to, if that is over a millisecond.
	TimeStep time.Duration
}

// Delivery is one message in this process's hands. It is settled exactly once:
// by Ack, by Release, or by a Retry or DeadLetter that ends with nil. The methods
// of one delivery never run at once; those of different deliveries do.
type Delivery interface {
	// Envelope is called for every delivery, and must be cheap.
	Envelope() Envelope
	// Decode returns a new Watermill message that shares no memory with the
	// original. Its metadata has the key, if any, under deadletter.KeyHeader, and
	// the handler can read the values of its context.
	//
	// first is what Origin returned when the message first failed, or nil if it has
	// not. A retry is another message to the broker, and must not look so to a
	// marshaler or a handler. first is empty where the record had no room for it.
	Decode(first *deadletter.Origin) (*message.Message, error)
	// Original returns the message as it was received, with every type kept.
	// It may be called after the delivery has been settled.
	Original() deadletter.Message
	// Origin returns the broker's own identity for this message, which no
	// other message can share and which is empty where there is none, and the
	// message's place on the broker. It may run beside any other call, and after the last.
	Origin() (identity string, origin deadletter.Origin)
	// Lost is closed when the delivery is being taken from this process, by a
	// rebalance, a lost connection or an expired lease. Its handler is then
	// cancelled, and only Ack or Release follows. It may be nil.
	Lost() <-chan struct{}

	// Ack removes the message, and does not wait for the broker. Once the
	// message belongs to another process, it must do nothing.
	Ack()
	// Release leaves the message on the broker, to be delivered again. It is
	// called only when the stream is about to close or the delivery is lost.
	Release()
	// Retry stores a copy of the original, with record in its record header,
	// to be delivered to this consumer alone at due. It removes the original
	// only after the broker has confirmed the copy. A copy that comes back early
	// is passed to Retry again; one that is late by more than half its delay
	// plus 500 ms breaks a guarantee.
	//
	// Retry does not wait, so that a driver can gather many copies into one write. It
	// has done called once, from any goroutine, and soon after ctx ends at the latest.
	// done does not block. A copy that is stuck must not hold up those for other places.
	// This process does not run the copy before done is called, so if the copy may come back
	// before the original's removal has been sent, the call must wait for that.
	//
	// After an error the delivery is as it was, and the call is repeated: with
	// a smaller record if the error wraps [ErrTooLarge].
	Retry(ctx context.Context, record []byte, due time.Time, done func(error))
	// DeadLetter is like Retry, but stores the copy in the dead-letter queue.
	// A nil record, the last resort, means a copy with no record header.
	DeadLetter(ctx context.Context, record []byte, done func(error))
}

// Holder is a [Delivery] that can wait in its place. Under strict ordering a
// driver must deliver each key to one stream only, in order, and either hold a
// key back itself while a retry waits or implement Holder.
type Holder interface {
	// Hold stores spent and due, to be [Envelope.Spent] and [Envelope.Due] if the
	// message is delivered again. It does not settle the delivery.
	Hold(ctx context.Context, spent int, due time.Time) error
}

// Envelope is what the subscriber must know before it decodes a delivery.
type Envelope struct {
	// Key is empty when the message has none.
	Key string
	// Size is about how many bytes of memory the delivery holds.
	Size int
	// Record is the value of the header deadletter.RecordHeader, or nil.
	Record []byte
	// Spent counts the attempts that the broker has counted and the record has
	// not. It is 0 unless Retry or Hold keeps this message in place, without the
	// record, or GiveUp is set.
	Spent int
	// InPlace is set when Retry keeps this message in place, and its next delivery counts in Spent.
	InPlace bool
	// Last is set when the broker would not deliver the message again after a
	// Retry, so that a failure of this attempt is final.
	Last bool
	// FirstDelivered is when the first of the Spent attempts began, if that is known.
	FirstDelivered time.Time
	// Due is the time that was last given to [Holder.Hold] for this message.
	Due time.Time
	// FewDeliveriesLeft is set when each Retry uses up one of the broker's deliveries of this
	// message, and few are left.
	FewDeliveriesLeft bool
	// Redeliveries counts the earlier deliveries that were never settled, as in a
	// crash or a stop. Such a message is entered in the crash log before it runs, which
	// costs little: where the broker does not count, or in doubt, give [Uncounted].
	Redeliveries int
	// Released is set if a consumer that stopped cleanly may have begun the message.
	// It is for a broker that leaves such a delivery out of Redeliveries.
	Released bool
	// GiveUp, if set, says why no attempt at this message can ever be settled. The
	// subscriber dead-letters it without one.
	GiveUp error
}

// Uncounted is the [Envelope.Redeliveries] of a message that may have had any number.
const Uncounted = math.MaxInt
