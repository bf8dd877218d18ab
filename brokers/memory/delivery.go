package memory

import (
	"bytes"
	"context"
	"maps"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
)

var _ driver.Holder = (*delivery)(nil)

type delivery struct {
	stored
	stream   *stream
	position int
}

func (d *delivery) Envelope() driver.Envelope {
	return driver.Envelope{
		Key: d.metadata[deadletter.KeyHeader], Size: len(d.payload), Record: d.record(),
		Spent: d.spent, Due: d.due, Released: d.released,
	}
}

func (d *delivery) Decode(*deadletter.Origin) (*message.Message, error) {
	msg := message.NewMessage(d.uuid, bytes.Clone(d.payload))
	maps.Copy(msg.Metadata, d.metadata)
	return msg, nil
}

func (d *delivery) Original() deadletter.Message { return d.toMessage() }

func (d *delivery) Origin() (string, deadletter.Origin) {
	return d.id, deadletter.Origin{MessageID: d.id, PublishedAt: d.at}
}

func (d *delivery) Lost() <-chan struct{} { return nil }

func (d *delivery) Ack() { d.stream.queue.unsettled.Add(-1) }

func (d *delivery) Release() {
	d.stream.mu.Lock()
	defer d.stream.mu.Unlock()
	d.stream.released = append(d.stream.released, d)
}

func (d *delivery) Retry(_ context.Context, record []byte, due time.Time, done func(error)) {
	d.stream.queue.pushAt(due, d.withRecord(record))
	d.Ack()
	done(nil)
}

func (d *delivery) Hold(_ context.Context, spent int, due time.Time) error {
	d.spent, d.due = spent, due
	return nil
}

func (d *delivery) DeadLetter(_ context.Context, record []byte, done func(error)) {
	d.stream.broker.route(d.stream.route.DeadLetterQueue, d.withRecord(record))
	d.Ack()
	done(nil)
}
