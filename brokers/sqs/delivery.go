package sqs

import (
	"bytes"
	"cmp"
	"context"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
)

// fewReceives is less than a pause for an outage may use up.
const fewReceives = 100

// recordRoom stands for the smallest record that is still worth a copy.
var recordRoom = bytes.Repeat([]byte("x"), 1024)

type delivery struct {
	received
	stream *stream
	lease  *lease
	// byVisibility is set if a retry leaves this message in its place, where only
	// the receive count knows of its attempts.
	byVisibility bool
	// deduplicationID is kept, so that a dead letter whose reply was lost is not
	// stored twice.
	deduplicationID string
}

func (s *stream) newDelivery(l *lease, r received) *delivery {
	// The choice ignores the record that the message has now, so that it is the
	// same at every receive and for every copy.
	byVisibility := s.broker.retriesInPlace(s.route) ||
		encode(r.message, recordRoom, false).size() > s.layout.source.maxSize
	return &delivery{received: r, stream: s, lease: l, byVisibility: byVisibility}
}

func (d *delivery) Envelope() driver.Envelope {
	envelope := driver.Envelope{Key: string(d.message.Key), Size: d.size, Record: d.record}
	// Any record was written before this message was sent, so it counts none of
	// these receives. One that SQS moved here has no record, and its old count.
	earlier, since := max(d.receives-1, 0), d.firstReceivedAt
	if inherited := d.stream.inherited; d.record == nil && inherited > 0 && earlier >= inherited {
		earlier, since = earlier-inherited, time.Time{}
	}
	if !d.byVisibility {
		// Every attempt that ends, ends this copy.
		envelope.Redeliveries = earlier
		return envelope
	}
	envelope.Spent, envelope.FirstDelivered = earlier, since
	limit := d.stream.layout.source.maxReceives
	envelope.Last = limit > 0 && d.receives >= limit
	envelope.FewDeliveriesLeft = limit > 0 && limit-d.receives < fewReceives
	return envelope
}

func (d *delivery) Decode(first *deadletter.Origin) (*message.Message, error) {
	if d.damage != nil {
		return nil, d.damage
	}
	msg := toWatermill(d.message, d.record)
	// As under watermill-aws, the MessageId stands in for a UUID. Each retry has a new one.
	if first != nil {
		msg.UUID = cmp.Or(msg.UUID, first.MessageID)
	}
	msg.UUID = cmp.Or(msg.UUID, d.id)
	return msg, nil
}

func (d *delivery) Original() deadletter.Message { return d.message }

func (d *delivery) Origin() (string, deadletter.Origin) {
	return d.id, deadletter.Origin{MessageID: d.id, PublishedAt: d.sentAt}
}

func (d *delivery) Lost() <-chan struct{} { return d.lease.lost }

func (d *delivery) Ack() { d.lease.remove() }

func (d *delivery) Release() { d.lease.release() }

func (d *delivery) Retry(ctx context.Context, record []byte, due time.Time) error {
	if d.byVisibility {
		return d.lease.postpone(ctx, due)
	}
	p, err := d.stream.retries.wrap(d.message, record, d.stream.layout.source.maxSize)
	if err != nil {
		return err
	}
	p.due = due
	return d.forward(ctx, d.stream.retries, p)
}

func (d *delivery) DeadLetter(ctx context.Context, record []byte) error {
	limit := d.stream.layout.deadLetters.maxSize
	if record == nil {
		// The last resort is left to SQS, whose limit may have been raised since.
		limit = maxMessageSize
	}
	p, err := d.stream.deadLetters.wrap(d.message, record, limit)
	if err != nil {
		return err
	}
	if d.deduplicationID == "" {
		d.deduplicationID = p.deduplicationID
	}
	p.deduplicationID = d.deduplicationID
	return d.forward(ctx, d.stream.deadLetters, p)
}

// forward removes the original once SQS has confirmed the copy.
func (d *delivery) forward(ctx context.Context, to *outbox, p parcel) error {
	if err := to.send(ctx, p); err != nil {
		return d.stream.mend(ctx, err)
	}
	d.lease.remove()
	return nil
}
