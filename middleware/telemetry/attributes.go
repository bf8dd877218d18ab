package telemetry

import (
	"strings"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.44.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/mulligan/mulligan/internal/attempt"
)

// The attributes for which the conventions have no name.
const (
	consumerKey = attribute.Key("mulligan.consumer")
	drainKey    = attribute.Key("mulligan.drain_from")
	outcomeKey  = attribute.Key("mulligan.outcome")
	reasonKey   = attribute.Key("mulligan.reason")
	causeKey    = attribute.Key("mulligan.cause")
	attemptKey  = attribute.Key("mulligan.attempt")
	redrivesKey = attribute.Key("mulligan.redrives")
	letterKey   = attribute.Key("mulligan.letter.id")
)

func systemOf(scheme string) attribute.KeyValue {
	switch scheme {
	case "amqp", "amqps":
		return semconv.MessagingSystemRabbitMQ
	case "sqs":
		return semconv.MessagingSystemAWSSQS
	case "sns":
		return semconv.MessagingSystemAWSSNS
	default:
		return semconv.MessagingSystemKey.String(scheme)
	}
}

// describe returns what every span and metric of a subscription carries.
func describe(subject attempt.Subject) []attribute.KeyValue {
	queue := semconv.MessagingDestinationSubscriptionName(subject.Queue)
	if subject.Scheme == "kafka" {
		queue = semconv.MessagingConsumerGroupName(subject.Queue)
	}
	attrs := []attribute.KeyValue{
		systemOf(subject.Scheme), semconv.MessagingDestinationName(subject.Topic), queue, consumerKey.String(subject.Consumer),
	}
	if subject.DrainFrom != "" {
		attrs = append(attrs, drainKey.String(subject.DrainFrom))
	}
	return attrs
}

func identify(span trace.Span, uuid string) {
	if uuid != "" {
		span.SetAttributes(semconv.MessagingMessageID(exportable(uuid)))
	}
}

const textLimit = 1024

// exportable makes a stranger's text safe for a span. OTLP fails a whole batch
// over one string that is not UTF-8, or that makes the batch too large.
func exportable(text string) string {
	if len(text) > textLimit {
		text = text[:textLimit] + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
