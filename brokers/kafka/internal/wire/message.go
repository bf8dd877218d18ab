// Package wire turns messages into Kafka records and back, and reads Mulligan's
// headers. It does no I/O, and does not choose a record's topic.
package wire

import (
	"bytes"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/IBM/sarama"
	stock "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
)

// Encode turns a user's message into a record, whose key leaves the headers.
func Encode(marshaler stock.Marshaler, topic string, msg *message.Message) (*sarama.ProducerMessage, error) {
	record, err := marshaler.Marshal(topic, msg)
	if err != nil {
		return nil, err
	}
	if key := msg.Metadata.Get(deadletter.KeyHeader); key != "" && record.Key == nil {
		record.Key = sarama.StringEncoder(key)
	}
	record.Headers = slices.DeleteFunc(record.Headers, func(h sarama.RecordHeader) bool { return string(h.Key) == deadletter.KeyHeader })
	return record, nil
}

// Decode shows a retry in the place of its original: in the consumer's own topic,
// by which an unmarshaler may choose a schema, and at the first offset, by which
// a handler may recognise it.
func Decode(unmarshaler stock.Unmarshaler, topic string, record *sarama.ConsumerMessage, first *deadletter.Origin) (*message.Message, error) {
	shown := &stockContext{Context: context.Background(), record: *record}
	own := &shown.record
	own.Topic, own.Value = topic, bytes.Clone(record.Value)
	if slices.ContainsFunc(own.Headers, isGroupHeader) {
		own.Headers = slices.DeleteFunc(slices.Clone(own.Headers), isGroupHeader)
	}
	if first != nil && first.Partition != nil && first.Offset != nil {
		own.Partition, own.Offset, own.Timestamp = *first.Partition, *first.Offset, first.PublishedAt.Local()
	}
	msg, err := unmarshaler.Unmarshal(own)
	if err != nil {
		return nil, err
	}
	msg.SetContext(shown)
	if len(record.Key) > 0 {
		if msg.Metadata == nil {
			msg.Metadata = message.Metadata{}
		}
		msg.Metadata.Set(deadletter.KeyHeader, string(record.Key))
	}
	return msg, nil
}

// ToMessage returns record without its failure record and group. It shares record's bytes.
func ToMessage(record *sarama.ConsumerMessage) deadletter.Message {
	msg := deadletter.Message{Key: record.Key, Payload: record.Value}
	for _, header := range record.Headers {
		if !isOwnHeader(header) {
			msg.Headers = append(msg.Headers, deadletter.Header{Name: string(header.Key), Value: header.Value})
		}
	}
	return msg
}

func isOwnHeader(header *sarama.RecordHeader) bool {
	return string(header.Key) == deadletter.RecordHeader || isGroupHeader(header)
}

// CopyOf is what FromParcel makes of ToMessage's result, with the group and the failure record that are not empty.
func CopyOf(record *sarama.ConsumerMessage, topic, group string, failure []byte) *sarama.ProducerMessage {
	copied := &sarama.ProducerMessage{Topic: topic, Value: sarama.ByteEncoder(record.Value), Headers: make([]sarama.RecordHeader, 0, len(record.Headers)+2)}
	if record.Key != nil {
		copied.Key = sarama.ByteEncoder(record.Key)
	}
	for _, header := range record.Headers {
		if !isOwnHeader(header) {
			copied.Headers = append(copied.Headers, *header)
		}
	}
	if group != "" {
		copied.Headers = append(copied.Headers, sarama.RecordHeader{Key: []byte(groupHeader), Value: []byte(group)})
	}
	if failure != nil {
		copied.Headers = append(copied.Headers, sarama.RecordHeader{Key: []byte(deadletter.RecordHeader), Value: failure})
	}
	return copied
}

// FromParcel is the inverse of ToMessage. The timestamp is left to be the time of
// sending, because retention goes by it.
func FromParcel(topic string, msg driver.Parcel) *sarama.ProducerMessage {
	record := &sarama.ProducerMessage{Topic: topic, Value: sarama.ByteEncoder(msg.Payload)}
	if msg.Key != nil {
		record.Key = sarama.ByteEncoder(msg.Key)
	}
	if msg.Partition != nil {
		record.Metadata = Pin(*msg.Partition)
	}
	for _, header := range msg.Headers {
		record.Headers = append(record.Headers, sarama.RecordHeader{Key: []byte(header.Name), Value: header.Value})
	}
	if msg.Record != nil {
		record.Headers = append(record.Headers, sarama.RecordHeader{Key: []byte(deadletter.RecordHeader), Value: msg.Record})
	}
	return record
}

// KeyOf returns the key by which record is ordered, or nil.
func KeyOf(record *sarama.ConsumerMessage) []byte {
	if len(record.Key) > 0 {
		return record.Key
	}
	// A stock publisher leaves a key from brokers.SetKey among the headers.
	return lastHeader(record, deadletter.KeyHeader)
}

// lastHeader returns the value that a map of the headers would hold, or nil.
func lastHeader(record *sarama.ConsumerMessage, name string) []byte {
	for _, header := range slices.Backward(record.Headers) {
		if string(header.Key) == name {
			return header.Value
		}
	}
	return nil
}

// recordOverhead is about what the structures around a record take in memory.
const recordOverhead = 300

// SizeOf is about what record takes in memory.
func SizeOf(record *sarama.ConsumerMessage) int {
	size := recordOverhead + len(record.Key) + len(record.Value)
	for _, header := range record.Headers {
		size += len(header.Key) + len(header.Value)
	}
	return size
}

// Detach gives record bytes of its own, in place of those of a fetch's response.
func Detach(record *sarama.ConsumerMessage) {
	record.Value = bytes.Clone(record.Value) // unlike make, it does not clear the memory first
	buf := make([]byte, 0, SizeOf(record)-recordOverhead-len(record.Value))
	move := func(field *[]byte) {
		if *field != nil {
			start := len(buf)
			buf = append(buf, *field...)
			*field = buf[start:len(buf):len(buf)]
		}
	}
	move(&record.Key)
	headers := make([]sarama.RecordHeader, len(record.Headers))
	for i, header := range record.Headers {
		headers[i] = *header
		move(&headers[i].Key)
		move(&headers[i].Value)
		record.Headers[i] = &headers[i]
	}
}

// IdentityOf includes the time, since a topic that is made again reuses offsets.
func IdentityOf(record *sarama.ConsumerMessage) string {
	identity := append(make([]byte, 0, 128), record.Topic...)
	for _, number := range []int64{int64(record.Partition), record.Offset, record.Timestamp.UnixMilli()} {
		identity = strconv.AppendInt(append(identity, '/'), number, 10)
	}
	return string(identity)
}

// FailureRecord returns the bytes of record's failure record, or nil.
func FailureRecord(record *sarama.ConsumerMessage) []byte {
	return lastHeader(record, deadletter.RecordHeader)
}

// RetryAt returns when a retry is due. That is zero, and so at once, where its failure record cannot be read.
func RetryAt(retry *sarama.ConsumerMessage) time.Time {
	failure, _ := deadletter.ParseRecord(FailureRecord(retry))
	return failure.RetryAt
}

// Pin is a record's Metadata that names the partition it goes to, if the topic has that one.
type Pin int32
