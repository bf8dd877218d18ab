package telemetry

import (
	"context"
	"sync/atomic"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/mulligan/mulligan/internal/attempt"
)

// counts are those that every message raises. They are read at each
// collection, which costs far less than a call to the SDK for each message.
type counts struct {
	begun atomic.Int64
	ended map[attempt.Outcome]*atomic.Int64
}

// countsOf returns a consumer's counts. They outlive the subscriptions, so that
// the collection after a shutdown still finds them, and a count never falls.
func (i *instruments) countsOf(common []attribute.KeyValue) *counts {
	i.mu.Lock()
	defer i.mu.Unlock()
	consumer := attribute.NewSet(common...)
	if t, ok := i.counts[consumer.Equivalent()]; ok {
		return t
	}
	t := &counts{ended: map[attempt.Outcome]*atomic.Int64{
		attempt.Handled: {}, attempt.Retried: {}, attempt.Deferred: {}, attempt.Discarded: {}, attempt.DeadLettered: {}, attempt.Interrupted: {},
	}}
	i.counts[consumer.Equivalent()] = t

	shared := metric.WithAttributeSet(consumer)
	_, err := i.meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		o.ObserveInt64(i.consumed, t.begun.Load(), shared, metric.WithAttributes(processOperation))
		for outcome, count := range t.ended {
			o.ObserveInt64(i.attempts, count.Load(), shared, metric.WithAttributes(outcomeKey.String(string(outcome))))
		}
		return nil
	}, i.consumed, i.attempts)
	if err != nil {
		otel.Handle(err)
	}
	return t
}
