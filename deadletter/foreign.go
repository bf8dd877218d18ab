package deadletter

import (
	"cmp"

	"github.com/mulligan/mulligan/deadletter/internal/foreign"
)

// Format says what a record was pieced together from, for a letter that no
// Mulligan consumer wrote. It is the name of another tool, such as "spring-kafka",
// or "ambiguous" where several have written on the message, or one of these.
type Format string

// The formats that name no tool.
const (
	FormatBroker  Format = "broker"  // RabbitMQ's x-death, or an SQS redrive policy
	FormatDamaged Format = "damaged" // a failure record that cannot be read
	FormatNone    Format = "none"
)

// foreignFailure returns nil if the message has failed in no other tool.
func (raw Raw) foreignFailure() *foreign.Failure {
	o := raw.Origin
	return foreign.LastFailure(raw.asForeign(), foreign.Origin{
		Partition: o.Partition, Offset: o.Offset, Exchange: o.Exchange, RoutingKey: o.RoutingKey, PublishedAt: o.PublishedAt,
	})
}

func (raw Raw) recordOf(f *foreign.Failure) Record {
	r := Record{
		Version: RecordVersion, Reason: ReasonUnknown, Format: Format(f.Format), Displaced: string(raw.Record),
		Error: f.Error, ErrorType: f.ErrorType, Stack: f.Stack,
		Topic: f.Topic, Consumer: f.Consumer, ReturnTo: f.ReturnTo, Host: f.Host,
		Attempts: f.Attempts, FirstFailedAt: f.FirstFailedAt, FailedAt: f.FailedAt, Origin: raw.Origin,
	}
	r.Origin.Partition, r.Origin.Offset, r.Origin.PublishedAt = f.Origin.Partition, f.Origin.Offset, f.Origin.PublishedAt
	if f.FailedAt.IsZero() {
		r.FailedAt, r.ReturnTo = raw.At, cmp.Or(r.ReturnTo, raw.movedFrom())
		r.Origin.Exchange, r.Origin.RoutingKey = f.Origin.Exchange, f.Origin.RoutingKey
	} else {
		// These are from a move that came before the failure.
		r.Origin.Exchange, r.Origin.RoutingKey = "", ""
	}
	return r
}

// stripped returns msg without what the format's tool added on its failures.
func (f Format) stripped(msg Message) Message {
	rest := foreign.Strip(msg.asForeign(), string(f))
	msg.Headers, msg.Payload = convertHeaders[Header](rest.Headers), rest.Payload
	return msg
}

func (m Message) asForeign() foreign.Message {
	return foreign.Message{Key: m.Key, Headers: convertHeaders[foreign.Header](m.Headers), Properties: m.Properties, Payload: m.Payload}
}

func convertHeaders[To, From Header | foreign.Header](headers []From) []To {
	if headers == nil {
		return nil
	}
	converted := make([]To, len(headers))
	for i, header := range headers {
		converted[i] = To(header)
	}
	return converted
}
