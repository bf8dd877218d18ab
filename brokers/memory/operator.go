package memory

import (
	"context"
	"slices"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
)

func (b *broker) Send(_ context.Context, to driver.Address, parcels []driver.Parcel) []error {
	deliver := func(msg stored) { b.route(to.Topic, msg) }
	if to.Topic == "" {
		q, err := b.existing(to.Queue)
		if err != nil {
			return slices.Repeat([]error{err}, len(parcels))
		}
		deliver = func(msg stored) { q.push(msg) }
	}
	results := make([]error, len(parcels))
	for i, parcel := range parcels {
		msg := fromMessage(parcel.Message)
		results[i] = msg.checkSize()
		if results[i] == nil {
			deliver(msg.withRecord(parcel.Record))
		}
	}
	return results
}

func (*broker) AsStored(msg deadletter.Message) deadletter.Message {
	return fromMessage(msg).toMessage()
}

func (*broker) Shares(to driver.Address) bool { return to.Topic != "" }

func (b *broker) Measure(_ context.Context, route driver.Route) (driver.Stats, error) {
	source, dead := b.queue(route.Queue), b.queue(route.DeadLetterQueue)
	var stats driver.Stats
	source.locked(func() {
		stats.InFlight = new(int(source.unsettled.Load()))
		stats.Backlog, stats.Waiting = new(len(source.ready)+*stats.InFlight), new(source.waiting.Len())
	})
	dead.locked(func() {
		stats.DeadLetters = new(len(dead.ready))
		if len(dead.ready) > 0 {
			stats.Oldest = new(dead.ready[0].at)
		}
	})
	return stats, nil
}

func (b *broker) Listen(_ context.Context, name string) (driver.Listener, error) {
	q, err := b.existing(name)
	return listener{q}, err
}

type listener struct{ queue *queue }

func (l listener) Next(ctx context.Context) (payloads [][]byte, err error) {
	msgs, err := l.queue.take(ctx, pageSize)
	for _, msg := range msgs {
		payloads = append(payloads, msg.payload)
	}
	return payloads, err
}

func (listener) Close() error { return nil }
