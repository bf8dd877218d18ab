package rabbitmq

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/conn"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/publish"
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
func (d *delivery) Retry(ctx context.Context, record []byte, due time.Time) error {
	stream := d.session.stream
	// The whole delay, and not what is left of it, says how late the retry may be.
	var delay time.Duration
	if parsed, err := deadletter.ParseRecord(record); err == nil && !parsed.FailedAt.IsZero() {
		delay = due.Sub(parsed.FailedAt)
	}
	queue, stay := stream.waitQueues.choose(time.Until(due), delay)
	msg := d.copyWith(record)
	msg.Expiration = strconv.FormatInt((stay + time.Millisecond - 1).Milliseconds(), 10)
	return d.replace(ctx, func(ctx context.Context) error {
		err := stream.write(ctx, wire.QueueAddress(queue), msg, wire.DeathHeadroom)
		if publish.IsMissing(err) {
			stream.waitQueues.noteMissing(queue)
		}
		return err
	})
}

func (d *delivery) DeadLetter(ctx context.Context, record []byte) error {
	stream, msg, headroom := d.session.stream, d.copyWith(record), wire.CountHeadroom
	if record == nil {
		headroom = 0 // it came in, so it must be able to go out
	}
	return d.replace(ctx, func(ctx context.Context) error {
		if !stream.noExchange.Load() {
			err := stream.write(ctx, wire.Address{Exchange: stream.route.DeadLetterQueue}, msg, headroom)
			if !publish.IsMissing(err) {
				return err
			}
			stream.noExchange.Store(conn.IsNotFound(err))
		}
		// A queue that was made by hand may have no exchange, or no binding.
		return stream.write(ctx, wire.QueueAddress(stream.route.DeadLetterQueue), msg, headroom)
	})
}

func (d *delivery) copyWith(record []byte) amqp.Publishing {
	msg := wire.Sendable(&d.raw)
	if record != nil {
		msg.Headers[deadletter.RecordHeader] = string(record)
	}
	return msg
}

// replace acknowledges d once write has stored its copy.
func (d *delivery) replace(ctx context.Context, write func(context.Context) error) error {
	ours := d.claim()
	if !ours || d.ctx.Err() != nil {
		return context.Cause(d.ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, conn.CallTimeout)
	defer cancel()
	defer context.AfterFunc(d.ctx, cancel)()

	started := d.started.Swap(0)
	err := write(ctx)
	if err == nil {
		d.Ack()
	} else if errors.Is(err, driver.ErrTooLarge) {
		d.started.Store(started)
		d.waitsHere.Store(true)
	}
	return err
}

// write stores one copy, and first creates its queue again if that is needed and allowed.
func (s *stream) write(ctx context.Context, to wire.Address, msg amqp.Publishing, headroom int) error {
	b := publish.Batch{To: to, Msgs: []amqp.Publishing{msg}, Headroom: headroom}
	err := s.broker.publisher.Publish(ctx, b)
	if !publish.IsMissing(err) || !s.broker.provision {
		return err
	}
	first := s.provisioning.TryLock()
	if !first {
		return err // another write is provisioning
	}
	defer s.provisioning.Unlock()
	if provisionErr := s.broker.endpoint.Administer(ctx, s.provisionAgain); provisionErr != nil {
		return errors.Join(err, provisionErr)
	}
	return s.broker.publisher.Publish(ctx, b)
}
