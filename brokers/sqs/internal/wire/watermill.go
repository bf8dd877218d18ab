package wire

import (
	"bytes"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/deadletter"
)

// The metadata in which watermill-aws takes these ids.
const groupMetadata, deduplicationMetadata = "MessageGroupId", "MessageDeduplicationId"

// FromWatermill returns msg as [Encode] takes it. The result shares msg's payload.
func FromWatermill(msg *message.Message) (plain deadletter.Message, record []byte) {
	plain.Payload = msg.Payload
	if msg.UUID != "" {
		plain.Headers = []deadletter.Header{{Name: deadletter.UUIDHeader, Value: []byte(msg.UUID)}}
	}
	for name, value := range msg.Metadata {
		switch {
		case name == deadletter.RecordHeader:
			record = []byte(value)
		case name == deadletter.KeyHeader:
			plain.Key = []byte(value)
		case name != deadletter.UUIDHeader || msg.UUID == "":
			plain.Headers = append(plain.Headers, deadletter.Header{Name: name, Value: []byte(value)})
		}
	}
	return plain, record
}

// TakeIDs moves the publisher's own ids out of msg's headers. Only FIFO has deduplication.
func TakeIDs(msg *deadletter.Message, fifo bool) (deduplicationID string) {
	group := takeHeader(msg, groupMetadata)
	switch {
	case len(group) == 0:
	case fifo && len(msg.Key) == 0:
		msg.Key = group
	case string(group) != string(msg.Key):
		setProperty(msg, groupProperty, string(group))
	}
	if !fifo {
		return ""
	}
	return string(takeHeader(msg, deduplicationMetadata))
}

// ToWatermill returns a message that shares no memory with its arguments.
func ToWatermill(plain deadletter.Message, record []byte) *message.Message {
	msg := message.NewMessage(plain.Header(deadletter.UUIDHeader), bytes.Clone(plain.Payload))
	if trace, ok := plain.Properties[traceProperty]; ok {
		msg.Metadata[traceProperty] = trace
	}
	for _, h := range plain.Headers {
		if h.Name != deadletter.UUIDHeader {
			msg.Metadata[h.Name] = string(h.Value)
		}
	}
	if len(plain.Key) > 0 {
		msg.Metadata[deadletter.KeyHeader] = string(plain.Key)
	}
	if record != nil {
		msg.Metadata[deadletter.RecordHeader] = string(record)
	}
	return msg
}
