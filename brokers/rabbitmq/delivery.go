package rabbitmq

import (
	"context"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/wire"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/wait"
)

type delivery struct {
	// raw is never modified once the ackBatcher has it.
	raw     amqp.Delivery
	session *session
	arrived time.Time
	// sender is the user_id that the broker has checked. raw's may come from a header.
	sender string
	// timeouts is how often its handler has outlasted consumer_timeout in this process.
	timeouts int
	// started is how long after its arrival the handler began, or 0 if it has
	// not, or if the delivery is only waiting for a write.
	started atomic.Int64
	// waitsHere is set once its retries wait in the process, which then counts as its running.
	waitsHere atomic.Bool
	state     atomic.Int32
	// ctx ends with the session, or when the delivery is released by itself.
	ctx context.Context
	end context.CancelCauseFunc
}

// A delivery is idle until the subscriber claims it, to run or to move it, or
// until the session releases it.
const (
	idle int32 = iota
	claimed
	released
)

func newDelivery(s *session, raw amqp.Delivery) *delivery {
	d := &delivery{raw: raw, session: s, arrived: time.Now()}
	d.ctx, d.end = context.WithCancelCause(s.ctx)
	return d
}

// claim reports whether d is still this process's. If not, Lost is closed.
func (d *delivery) claim() bool {
	d.state.CompareAndSwap(idle, claimed)
	if d.state.Load() == claimed {
		return true
	}
	<-d.ctx.Done()
	return false
}

func (d *delivery) Envelope() driver.Envelope {
	envelope := driver.Envelope{Key: wire.KeyOf(&d.raw), Size: wire.SizeOf(&d.raw), Record: wire.FailureRecord(&d.raw), Redeliveries: redeliveries(&d.raw)}
	if d.alwaysTimesOut() {
		envelope.GiveUp, envelope.Spent = errAlwaysTimesOut, d.timeouts-1 // giving up counts as the last
	}
	return envelope
}

func (d *delivery) Decode(first *deadletter.Origin) (*message.Message, error) {
	d.claim() // if it is too late, the subscriber finds Lost closed
	d.started.CompareAndSwap(0, int64(time.Since(d.arrived))+1)
	stream, shown := d.session.stream, d.raw
	shown.UserId = d.sender
	if first != nil && first.Exchange+first.RoutingKey != "" {
		shown.Exchange, shown.RoutingKey, shown.Expiration = first.Exchange, first.RoutingKey, first.Withheld["expiration"]
	}
	diedIn, _ := d.raw.Headers["x-first-death-queue"].(string)
	return stream.broker.codec.Decode(&shown, strings.HasPrefix(diedIn, stream.route.Base+"-retry-"))
}

func (d *delivery) Original() deadletter.Message { return wire.ToMessage(wire.Sendable(&d.raw)) }

// Origin gives no identity: a message_id is the producer's, and may repeat.
func (d *delivery) Origin() (string, deadletter.Origin) { return "", wire.OriginOf(&d.raw) }

// Lost is the session's where it can be. The deliveries' own contexts end one by one, and
// meanwhile a batch or a key could go on without those that are lost already.
func (d *delivery) Lost() <-chan struct{} {
	if ended := d.session.ctx.Done(); d.state.Load() == claimed || wait.IsClosed(ended) {
		return ended
	}
	return d.ctx.Done()
}

func (d *delivery) Ack() {
	ours := d.claim()
	if !ours {
		return
	}
	d.session.acks.ack(d)
	if d.alwaysTimesOut() {
		d.session.stream.timeouts.forget(d) // a redrive starts afresh
	}
	d.end(nil)
}

// Release leaves the delivery unsettled, since the closing of its channel returns it.
func (d *delivery) Release() {}

// Retry writes a copy to a wait queue, from which it expires into the consumer's queue.
func (d *delivery) Retry(ctx context.Context, record []byte, due time.Time, done func(error)) {
	stream := d.session.stream
	// The whole delay, and not what is left of it, says how late the retry may be.
	var delay time.Duration
	if parsed, err := deadletter.ParseRecord(record); err == nil && !parsed.FailedAt.IsZero() {
		delay = due.Sub(parsed.FailedAt)
	}
	queue, stay := stream.waitQueues.choose(time.Until(due), delay)
	msg := d.copyWith(record)
	msg.Expiration = strconv.FormatInt((stay + time.Millisecond - 1).Milliseconds(), 10)
	d.replace(destination{ctx: ctx, queue: queue, headroom: wire.DeathHeadroom}, pendingCopy{msg: msg, ackBy: time.Now().Add(stay), done: done})
}

func (d *delivery) DeadLetter(ctx context.Context, record []byte, done func(error)) {
	to := destination{ctx: ctx, queue: d.session.stream.route.DeadLetterQueue, hasExchange: true, headroom: wire.CountHeadroom}
	if record == nil {
		to.headroom = 0 // it came in, so it must be able to go out
	}
	letter := pendingCopy{msg: d.copyWith(record), done: done}
	if d.raw.Redelivered {
		letter.ackBy = time.Now() // its crashes are forgotten next, so the original must not come back
	}
	d.replace(to, letter)
}

func (d *delivery) copyWith(record []byte) *amqp.Publishing {
	msg := wire.Sendable(&d.raw)
	if record != nil {
		msg.Headers[deadletter.RecordHeader] = string(record)
	}
	return &msg
}
