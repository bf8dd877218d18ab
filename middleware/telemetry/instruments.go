package telemetry

import (
	"errors"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/semconv/v1.44.0/messagingconv"
)

// The histograms' buckets, in seconds. The SDK's own are meant for milliseconds.
var (
	durationBuckets = []float64{0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10}
	latenessBuckets = []float64{0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600}
)

// instruments are shared by the subscriptions of a client.
type instruments struct {
	meter                      metric.Meter
	consumed, attempts, missed metric.Int64ObservableCounter
	deadLetters                metric.Int64Counter
	duration, lateness         metric.Float64Histogram
	paused, stalled            metric.Int64ObservableUpDownCounter

	mu     sync.Mutex
	counts map[attribute.Distinct]*counts
}

// newInstruments reports a meter's refusal to OpenTelemetry's error handler,
// since a fault in telemetry must not stop a consumer.
func newInstruments(meter metric.Meter) *instruments {
	var errs [8]error
	i := &instruments{meter: meter, counts: map[attribute.Distinct]*counts{}}

	var consumed messagingconv.ClientConsumedMessagesObservable
	consumed, errs[0] = messagingconv.NewClientConsumedMessagesObservable(meter)
	var duration messagingconv.ProcessDuration
	duration, errs[1] = messagingconv.NewProcessDuration(meter, metric.WithExplicitBucketBoundaries(durationBuckets...))
	i.consumed, i.duration = consumed.Inst(), duration.Inst()

	i.attempts, errs[2] = meter.Int64ObservableCounter("mulligan.attempts",
		metric.WithUnit("{attempt}"), metric.WithDescription("Attempts that have ended, by outcome."))
	i.deadLetters, errs[3] = meter.Int64Counter("mulligan.dead_letters",
		metric.WithUnit("{message}"), metric.WithDescription("Dead letters that the broker has confirmed, by reason."))
	i.lateness, errs[4] = meter.Float64Histogram("mulligan.retry.lateness", metric.WithExplicitBucketBoundaries(latenessBuckets...),
		metric.WithUnit("s"), metric.WithDescription("How long after it was due a retry began."))
	i.paused, errs[5] = meter.Int64ObservableUpDownCounter("mulligan.paused",
		metric.WithUnit("{subscription}"), metric.WithDescription("Subscriptions that are paused, for an outage or by an operator."))
	i.stalled, errs[6] = meter.Int64ObservableUpDownCounter("mulligan.stalled",
		metric.WithUnit("{subscription}"), metric.WithDescription("Subscriptions whose messages are held up, by cause."))
	i.missed, errs[7] = meter.Int64ObservableCounter("mulligan.missed",
		metric.WithUnit("{message}"), metric.WithDescription("Messages that the broker's retention deleted before they were finished."))

	if err := errors.Join(errs[:]...); err != nil {
		otel.Handle(err)
		return newInstruments(noop.Meter{})
	}
	return i
}
