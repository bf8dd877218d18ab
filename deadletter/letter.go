package deadletter

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
)

// Headers that Mulligan and Watermill's own adapters give a meaning.
const (
	// UUIDHeader holds the Watermill UUID on the broker.
	UUIDHeader = "_watermill_message_uuid"
	// KeyHeader holds the key in a Watermill message's metadata, and on a
	// broker that has no keys of its own.
	KeyHeader = "mulligan-key"
)

// Letter is a failed message with the record of its failures.
type Letter struct {
	Record
	Message
	// ExpiresAt is when the broker on which the letter was found will delete it. It
	// is zero if that is never, or is not known. It is no part of the letter's JSON.
	ExpiresAt time.Time
}

// Message is a message as its consumer first received it, in a form that no
// broker owns. It holds neither [RecordHeader] nor [KeyHeader].
type Message struct {
	// Key is nil when the message has none.
	Key []byte
	// Headers keep their order and their repeats where the broker does.
	Headers []Header
	// Properties are what a broker keeps beside the headers, such as AMQP's
	// content_type, as text.
	Properties map[string]string
	// Payload is nil for a Kafka tombstone, which differs from an empty one.
	Payload []byte
}

// Header is one header, or one SQS attribute.
type Header struct {
	Name string
	// Type is empty for plain text or bytes. Otherwise it is a driver's name
	// for the type, such as "amqp:int32" or "sqs:Number", and Value is a
	// text from which that driver restores the value exactly.
	Type string
	// Value is nil for a null.
	Value []byte
}

// Header returns the value of the last header with that name, or "".
func (m Message) Header(name string) string {
	for _, header := range slices.Backward(m.Headers) {
		if header.Name == name {
			return string(header.Value)
		}
	}
	return ""
}

// ErrNoRecord means that a message carries no failure record.
var ErrNoRecord = errors.New("the message has no " + RecordHeader + " header")

// FromMessage reads the letter in a message that was received from a
// dead-letter queue, by any Watermill subscriber. When the error is
// [ErrNoRecord] or wraps [ErrDamaged], the letter still holds the message.
func FromMessage(msg *message.Message) (Letter, error) {
	letter := Letter{Message: Message{Payload: msg.Payload}}
	if msg.UUID != "" {
		letter.Headers = []Header{{Name: UUIDHeader, Value: []byte(msg.UUID)}}
	}
	for _, name := range slices.Sorted(maps.Keys(msg.Metadata)) {
		switch value := []byte(msg.Metadata[name]); name {
		case RecordHeader:
		case KeyHeader:
			letter.Key = value
		default:
			letter.Headers = append(letter.Headers, Header{Name: name, Value: value})
		}
	}
	text, ok := msg.Metadata[RecordHeader]
	if !ok {
		return letter, ErrNoRecord
	}
	var err error
	letter.Record, err = ParseRecord([]byte(text))
	return letter, err
}
