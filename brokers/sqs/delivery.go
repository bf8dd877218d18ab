package sqs

import (
	"bytes"
	"cmp"
	"context"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/sqs/internal/wire"
	"github.com/mulligan/mulligan/deadletter"
)

// fewReceives is less than a pause for an outage may use up.
const fewReceives = 100

// recordRoom stands for the smallest failure record that is still worth a copy.
var recordRoom = bytes.Repeat([]byte("x"), 1024)

type delivery struct {
	wire.Received
	stream *stream
	lease  *lease
	// byVisibility is set if a retry leaves this message in its place, where only
	// the receive count knows of its attempts.
	byVisibility bool
	// deduplicationID is kept, so that a dead letter whose reply was lost is not
	// stored twice.
	deduplicationID string
}

func (s *stream) newDelivery(l *lease, r wire.Received) *delivery {
	// The choice ignores the failure record that the message has now, so that it is the
	// same at every receive and for every copy.
	byVisibility := s.retriesInPlace ||
		wire.Encode(r.Message, recordRoom, false).Size() > s.existing.Source.MaxSize
	return &delivery{Received: r, stream: s, lease: l, byVisibility: byVisibility}
}

func (d *delivery) Envelope() driver.Envelope {
	envelope := driver.Envelope{Key: string(d.Message.Key), Size: d.Size, Record: d.Record}
	// Any failure record was written before this message was sent, so it counts none of
	// these receives. One that SQS moved here has no failure record, and its old count.
	earlier, since := max(d.Receives-1, 0), d.FirstReceivedAt
	if inherited := d.stream.inherited; d.Record == nil && inherited > 0 && earlier >= inherited {
		earlier, since = earlier-inherited, time.Time{}
	}
	if !d.byVisibility {
		// Every attempt that ends, ends this copy.
		envelope.Redeliveries = earlier
		return envelope
	}
	envelope.Spent, envelope.FirstDelivered = earlier, since
	envelope.InPlace = true
	limit := d.stream.existing.Source.MaxReceives
	envelope.Last = limit > 0 && d.Receives >= limit
	envelope.FewDeliveriesLeft = limit > 0 && limit-d.Receives < fewReceives
	return envelope
}

func (d *delivery) Decode(first *deadletter.Origin) (*message.Message, error) {
	if d.Damage != nil {
		return nil, d.Damage
	}
	msg := wire.ToWatermill(d.Message, d.Record)
	// As under watermill-aws, the MessageId stands in for a UUID. Each retry has a new one.
	if first != nil {
		msg.UUID = cmp.Or(msg.UUID, first.MessageID)
	}
	msg.UUID = cmp.Or(msg.UUID, d.ID)
	return msg, nil
}

func (d *delivery) Original() deadletter.Message { return d.Message }

func (d *delivery) Origin() (string, deadletter.Origin) {
	return d.ID, deadletter.Origin{MessageID: d.ID, PublishedAt: d.SentAt}
}

func (d *delivery) Lost() <-chan struct{} { return d.lease.lost }

func (d *delivery) Ack() { d.lease.remove() }

func (d *delivery) Release() { d.lease.release() }

// Retry and DeadLetter take a goroutine each, which the small window bounds. The senders gather the batches.
func (d *delivery) Retry(ctx context.Context, record []byte, due time.Time, done func(error)) {
	d.stream.group.Go(func() { done(d.retry(ctx, record, due)) })
}

func (d *delivery) DeadLetter(ctx context.Context, record []byte, done func(error)) {
	d.stream.group.Go(func() { done(d.deadLetter(ctx, record)) })
}
