package sqs

import (
	"bytes"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/deadletter"
)

// The metadata in which watermill-aws takes these ids.
const groupMetadata, deduplicationMetadata = "MessageGroupId", "MessageDeduplicationId"

// fromWatermill returns msg as encode takes it. The result shares msg's payload.
func fromWatermill(msg *message.Message) (neutral deadletter.Message, record []byte) {
	neutral.Payload = msg.Payload
	if msg.UUID != "" {
		neutral.Headers = []deadletter.Header{{Name: deadletter.UUIDHeader, Value: []byte(msg.UUID)}}
	}
	for name, value := range msg.Metadata {
		switch {
		case name == deadletter.RecordHeader:
			record = []byte(value)
		case name == deadletter.KeyHeader:
			neutral.Key = []byte(value)
		case name != deadletter.UUIDHeader || msg.UUID == "":
			neutral.Headers = append(neutral.Headers, deadletter.Header{Name: name, Value: []byte(value)})
		}
	}
	return neutral, record
}

// takeIDs moves the publisher's own ids out of msg's headers. Only FIFO has deduplication.
func takeIDs(msg *deadletter.Message, fifo bool) (deduplicationID string) {
	switch group := takeHeader(msg, groupMetadata); {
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

// toWatermill returns a message that shares no memory with its arguments.
func toWatermill(neutral deadletter.Message, record []byte) *message.Message {
	msg := message.NewMessage(neutral.Header(deadletter.UUIDHeader), bytes.Clone(neutral.Payload))
	if trace, ok := neutral.Properties[traceProperty]; ok {
		msg.Metadata[traceProperty] = trace
	}
	for _, h := range neutral.Headers {
		if h.Name != deadletter.UUIDHeader {
			msg.Metadata[h.Name] = string(h.Value)
		}
	}
	if len(neutral.Key) > 0 {
		msg.Metadata[deadletter.KeyHeader] = string(neutral.Key)
	}
	if record != nil {
		msg.Metadata[deadletter.RecordHeader] = string(record)
	}
	return msg
}
