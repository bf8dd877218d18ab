package memory

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"maps"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
)

// maxMessageSize is about what Kafka and SQS allow, so that a test finds out
// what production would.
const maxMessageSize = 1 << 20

// stored is a message on the broker. Its map and its bytes are never modified.
type stored struct {
	id       string
	uuid     string
	metadata message.Metadata
	payload  []byte
	at       time.Time
	// spent and due are those of a retry that waits in its place.
	spent int
	due   time.Time
	// released is set if a subscriber has given it back.
	released bool
}

func (m stored) checkSize() error {
	size := len(m.uuid) + len(m.payload)
	for name, value := range m.metadata {
		size += len(name) + len(value)
	}
	if size > maxMessageSize {
		return fmt.Errorf("%w: %d bytes, over the limit of %d", driver.ErrTooLarge, size, maxMessageSize)
	}
	return nil
}

func (m stored) record() []byte {
	if record, ok := m.metadata[deadletter.RecordHeader]; ok {
		return []byte(record)
	}
	return nil
}

func (m stored) withRecord(record []byte) stored {
	metadata := message.Metadata{}
	maps.Copy(metadata, m.metadata)
	delete(metadata, deadletter.RecordHeader)
	if record != nil {
		metadata[deadletter.RecordHeader] = string(record)
	}
	m.metadata, m.at, m.spent, m.due, m.released = metadata, time.Now(), 0, time.Time{}, false
	return m
}

func (m stored) toMessage() deadletter.Message {
	// The error concerns the record alone.
	letter, _ := deadletter.FromMessage(&message.Message{UUID: m.uuid, Metadata: m.metadata, Payload: m.payload})
	return letter.Message
}

func fromMessage(from deadletter.Message) stored {
	msg := stored{id: rand.Text(), metadata: message.Metadata{}, payload: bytes.Clone(from.Payload)}
	for _, header := range from.Headers {
		if header.Name == deadletter.UUIDHeader {
			msg.uuid = string(header.Value)
		} else {
			msg.metadata[header.Name] = string(header.Value)
		}
	}
	if from.Key != nil {
		msg.metadata[deadletter.KeyHeader] = string(from.Key)
	}
	return msg
}
