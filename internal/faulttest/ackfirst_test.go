package faulttest

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mulligan/mulligan/brokers/driver"
)

func TestTheLedgerCatchesAnAckBeforeTheWrite(t *testing.T) {
	t.Parallel()
	r := newRun(t, rabbitMQ(t, shared), load{failing: 0.2, work: time.Millisecond})
	r.service.AcksFirst = true
	faulty := r.startWorker()
	r.publishDuring(100, func() {})
	r.await("a call for each message", func() bool { return len(r.ledger.histories) >= 100 })
	faulty.kill()

	r.service.AcksFirst = false
	r.startWorker()
	r.drain(lease)
	v := r.finish()[0]
	assert.NotEmpty(t, v.lost)
	for _, id := range v.lost {
		assert.NotEqual(t, healthy, r.ledger.offers[id].behaviour, "message %d needed no write", id)
	}
}

// ackFirstDriver has the bug that the ledger exists to catch: it acknowledges a
// message before it writes the retry or the dead letter.
type ackFirstDriver struct{ driver.Driver }

func (d ackFirstDriver) Open(settings driver.Settings) (driver.Broker, error) {
	b, err := d.Driver.Open(settings)
	return ackFirstBroker{b}, err
}

type ackFirstBroker struct{ driver.Broker }

func (b ackFirstBroker) Consume(ctx context.Context, route driver.Route) (driver.Stream, error) {
	s, err := b.Broker.Consume(ctx, route)
	return ackFirstStream{s}, err
}

type ackFirstStream struct{ driver.Stream }

func (s ackFirstStream) Receive(ctx context.Context, limit int) ([]driver.Delivery, error) {
	deliveries, err := s.Stream.Receive(ctx, limit)
	for i, d := range deliveries {
		deliveries[i] = ackFirstDelivery{d}
	}
	return deliveries, err
}

type ackFirstDelivery struct{ driver.Delivery }

func (d ackFirstDelivery) Retry(ctx context.Context, _ []byte, _ time.Time, done func(error)) {
	d.ackFirst(ctx, done)
}

func (d ackFirstDelivery) DeadLetter(ctx context.Context, _ []byte, done func(error)) {
	d.ackFirst(ctx, done)
}

// ackFirst keeps the gap before the write open, so that the kill is sure to fall in it.
func (d ackFirstDelivery) ackFirst(ctx context.Context, done func(error)) {
	d.Ack()
	context.AfterFunc(ctx, func() { done(ctx.Err()) })
}
