package kafka

import (
	"context"
	"slices"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/kafka/internal/commitlog"
	"github.com/mulligan/mulligan/brokers/kafka/internal/wire"
	"github.com/mulligan/mulligan/deadletter"
)

var _ driver.Holder = (*delivery)(nil)

type delivery struct {
	assignment *assignment
	partition  *partition
	record     *sarama.ConsumerMessage
	// inherited is the hold that an earlier owner left.
	inherited commitlog.Hold
	// released is set if the last owner had begun this record, and replay if it may have died of it.
	released, replay bool
	// owner is the other group that this retry belongs to, if any.
	owner string
}

// newDelivery is for a record that p has just begun. due is zero unless it is a retry.
func (a *assignment) newDelivery(p *partition, record *sarama.ConsumerMessage, due, now time.Time) *delivery {
	d := &delivery{assignment: a, partition: p, record: record, inherited: p.offsets.Holds[record.Offset]}
	d.released = p.crashes.Inherited(record.Offset)
	d.replay = p.crashes.Begin(record.Offset, due, now)
	return d
}

func (d *delivery) Envelope() driver.Envelope {
	envelope := driver.Envelope{
		Key: string(wire.KeyOf(d.record)), Size: wire.SizeOf(d.record), Record: wire.FailureRecord(d.record),
		Spent: d.inherited.Spent, Due: d.inherited.Due, Released: d.released,
	}
	if d.replay {
		envelope.Redeliveries = driver.Uncounted
	}
	return envelope
}

func (d *delivery) Decode(first *deadletter.Origin) (*message.Message, error) {
	s := d.assignment.stream
	return wire.Decode(s.broker.marshaler, s.route.Topic, d.record, first)
}

// Original borrows nothing, since a hook may keep it.
func (d *delivery) Original() deadletter.Message {
	own := *d.record
	own.Headers = slices.Clone(own.Headers)
	wire.Detach(&own)
	return wire.ToMessage(&own)
}

func (d *delivery) Origin() (string, deadletter.Origin) {
	record := d.record
	return wire.IdentityOf(record), deadletter.Origin{Partition: new(record.Partition), Offset: new(record.Offset), PublishedAt: record.Timestamp}
}

func (d *delivery) Lost() <-chan struct{} { return d.assignment.ctx.Done() }

// Ack changes only this assignment's offsets, which nothing commits once it is over.
func (d *delivery) Ack() {
	s := d.assignment.stream
	s.mu.Lock()
	d.finish()
	s.mu.Unlock()
	d.assignment.unsettled.Done()
}

// finish needs the stream's lock.
func (d *delivery) finish() {
	p := d.partition
	p.offsets.Finish(d.record.Offset)
	d.assignment.committer.noteChange()
	p.countKey(d.record, -1)
	if d.replay {
		p.crashes.FinishReplay()
	}
	if len(p.fetched) > 0 {
		d.assignment.stream.wake() // the next record may have been waiting for room
	}
}

func (d *delivery) Hold(ctx context.Context, spent int, due time.Time) error {
	s := d.assignment.stream
	s.mu.Lock()
	d.partition.offsets.Hold(d.record.Offset, commitlog.Hold{Spent: spent, Due: due})
	s.mu.Unlock()
	return d.assignment.committer.flush(ctx, false)
}

func (d *delivery) Release() { d.assignment.unsettled.Done() }

// Retry writes a copy to the retry topic for its delay, from which assignment.readAhead takes it.
func (d *delivery) Retry(ctx context.Context, failure []byte, due time.Time, done func(error)) {
	a := d.assignment
	a.outbox.Add(destination{ctx, a.retryTopic(due), wire.NamedGroup(&a.stream.route)}, pendingCopy{d, failure, done})
}

func (d *delivery) DeadLetter(ctx context.Context, failure []byte, done func(error)) {
	a := d.assignment
	a.outbox.Add(destination{ctx: ctx, topic: a.stream.route.DeadLetterQueue}, pendingCopy{d, failure, done})
}
