package telemetry

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.44.0"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/attempt"
)

// errorTypeLimit is how many values of error.type a subscription gives its
// metrics. Later ones are reported as _OTHER.
const errorTypeLimit = 20

var reasons = []deadletter.Reason{
	deadletter.ReasonExhausted, deadletter.ReasonPermanent, deadletter.ReasonCrashed, deadletter.ReasonUndecodable, deadletter.ReasonBroker,
	deadletter.ReasonExpired,
}

var stallCauses = map[attempt.Holdup]string{attempt.Stalled: "no_progress", attempt.BusyKey: "busy_key", attempt.Suspects: "suspects"}

// labels is one set of attributes, in the forms that instruments take, so that
// a measurement allocates nothing.
type labels struct {
	add    []metric.AddOption
	record []metric.RecordOption
}

// meters records the metrics of one subscription.
type meters struct {
	*instruments
	common         []attribute.KeyValue
	plain, process labels
	counts         *counts
	watch          metric.Registration

	mu          sync.Mutex
	byErrorType map[string]labels
}

var processOperation = semconv.MessagingOperationName("process")

func newMeters(i *instruments, common []attribute.KeyValue, subject attempt.Subject) *meters {
	m := &meters{instruments: i, common: common, counts: i.countsOf(common), byErrorType: map[string]labels{}}
	m.plain, m.process = m.labels(), m.labels(processOperation)

	// A series that starts at 1 shows no increase, so an alert would miss the first dead letter.
	ctx := context.Background()
	for _, reason := range reasons {
		m.deadLetters.Add(ctx, 0, m.labels(reasonKey.String(string(reason))).add...)
	}

	var err error
	m.watch, err = m.meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		o.ObserveInt64(m.missed, subject.Missed(), metric.WithAttributes(common...))
		now := subject.Holdups()
		o.ObserveInt64(m.paused, countOf(now[attempt.Paused]), metric.WithAttributes(common...))
		for holdup, cause := range stallCauses {
			o.ObserveInt64(m.stalled, countOf(now[holdup]), metric.WithAttributes(common...), metric.WithAttributes(causeKey.String(cause)))
		}
		return nil
	}, m.paused, m.stalled, m.missed)
	if err != nil {
		otel.Handle(err)
	}
	return m
}

func countOf(holdup error) int64 {
	if holdup == nil {
		return 0
	}
	return 1
}

func (m *meters) labels(extra ...attribute.KeyValue) labels {
	set := metric.WithAttributeSet(attribute.NewSet(slices.Concat(m.common, extra)...))
	return labels{[]metric.AddOption{set}, []metric.RecordOption{set}}
}

func (m *meters) delivered() { m.counts.begun.Add(1) }

func (m *meters) retried(ctx context.Context, lateness time.Duration) {
	m.lateness.Record(ctx, max(lateness, 0).Seconds(), m.plain.record...)
}

func (m *meters) ended(ctx context.Context, outcome attempt.Outcome, took time.Duration, failure *deadletter.Record) {
	m.counts.ended[outcome].Add(1)
	result := m.process
	if failure != nil {
		result = m.failedWith(failure.ErrorType)
	}
	m.duration.Record(ctx, took.Seconds(), result.record...)
}

func (m *meters) failedWith(errorType string) labels {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, known := m.byErrorType[errorType]; !known && len(m.byErrorType) >= errorTypeLimit {
		errorType = semconv.ErrorTypeOther.Value.AsString()
	}
	found, known := m.byErrorType[errorType]
	if !known {
		found = m.labels(processOperation, semconv.ErrorTypeKey.String(errorType))
		m.byErrorType[errorType] = found
	}
	return found
}

func (m *meters) deadLettered(ctx context.Context, reason deadletter.Reason) {
	m.deadLetters.Add(ctx, 1, m.labels(reasonKey.String(string(reason))).add...)
}

func (m *meters) close() {
	if m.watch == nil {
		return
	}
	if err := m.watch.Unregister(); err != nil {
		otel.Handle(err)
	}
}
