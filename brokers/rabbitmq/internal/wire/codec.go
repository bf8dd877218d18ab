package wire

import (
	"bytes"
	"errors"
	"maps"

	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/deadletter"
)

// Codec is a marshaler that carries the key, even if it knows nothing of keys.
type Codec struct{ Marshaler wamqp.Marshaler }

// Encode marshals msg, and adds its key if the marshaler has not.
func (c Codec) Encode(msg *message.Message) (amqp.Publishing, error) {
	encoded, err := c.Marshaler.Marshal(msg)
	if _, has := encoded.Headers[deadletter.KeyHeader]; !has && msg.Metadata[deadletter.KeyHeader] != "" {
		headers := amqp.Table{deadletter.KeyHeader: msg.Metadata[deadletter.KeyHeader]}
		maps.Copy(headers, encoded.Headers)
		encoded.Headers = headers
	}
	return encoded, err
}

// Decode leaves out the delivery counts and, of a message that has waited, the
// wait queue's headers.
func (c Codec) Decode(original *amqp.Delivery, waited bool) (*message.Message, error) {
	textOnly := c.textOnly()
	d := *original
	d.Acknowledger, d.Body, d.Headers = nil, bytes.Clone(d.Body), make(amqp.Table, len(d.Headers))
	for name, value := range original.Headers {
		switch {
		case isCount(name), waited && IsDeath(name):
		case !textOnly:
			d.Headers[name] = cloneValue(value)
		case !isRouting(name): // the broker refuses CC as text, and handlers forward metadata
			d.Headers[name] = asText(value)
		}
	}
	msg, err := c.Marshaler.Unmarshal(d)
	if err != nil {
		return nil, err
	}
	if msg == nil {
		return nil, errors.New("the marshaler returned neither a message nor an error")
	}
	if key := KeyOf(original); key != "" {
		if msg.Metadata == nil {
			msg.Metadata = message.Metadata{}
		}
		msg.Metadata[deadletter.KeyHeader] = key
	}
	return msg, nil
}

func (c Codec) textOnly() bool {
	switch c.Marshaler.(type) {
	case wamqp.DefaultMarshaler, *wamqp.DefaultMarshaler, wamqp.CorrelatingMarshaler, *wamqp.CorrelatingMarshaler:
		return true
	default:
		return false
	}
}

// KeyOf is empty for a message with no key.
func KeyOf(d *amqp.Delivery) string { return asText(d.Headers[deadletter.KeyHeader]) }
