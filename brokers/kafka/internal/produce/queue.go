package produce

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
)

const (
	// recordFormat is the version of Kafka's record format that has headers.
	recordFormat = 2
	// requestBytes bounds a request of several records. It is under Kafka's default limit on a batch.
	requestBytes = 1_000_000
)

// ErrOverTopicLimit comes with [driver.ErrTooLarge] where the limit is the topic's.
var ErrOverTopicLimit = errors.New("over the max.message.bytes")

// packing says what may share a record's batch.
type packing int

const (
	shared packing = iota
	alone
	compressedAlone
)

// write is a record on its way. The producer's lock guards it.
type write struct {
	share      *share
	key, value []byte
	headers    []sarama.RecordHeader
	// queued is when the wait began, and timestamp is the record's.
	queued, timestamp time.Time
	size              int
	packing           packing

	completed bool
	err       error
}

// newWrite sets err for a record that cannot be sent.
func newWrite(record *sarama.ProducerMessage, how packing, largest int) write {
	w := write{headers: record.Headers, queued: time.Now(), size: record.ByteSize(recordFormat), packing: how}
	w.timestamp = cmp.Or(record.Timestamp, w.queued).Truncate(time.Millisecond)
	if w.size > largest {
		w.err = fmt.Errorf("%w: about %d bytes, and a request may have %d", driver.ErrTooLarge, w.size, largest)
	}
	if record.Key != nil && w.err == nil {
		w.key, w.err = record.Key.Encode()
	}
	if record.Value != nil && w.err == nil {
		w.value, w.err = record.Value.Encode()
	}
	return w
}

func (w *write) complete(err error) {
	w.completed, w.err = true, err
	w.share.left--
	if w.share.left == 0 {
		close(w.share.done)
	}
}

func (w *write) abandoned() bool { return w.share.gone }

// writeQueue is what waits for one partition. It has one batch at a time on its
// way, which keeps the order, and repeats it unchanged, so that Kafka stores it once.
type writeQueue struct {
	conn.TopicPartition
	waiting []*write
	// batch has been numbered, and perhaps sent.
	batch *batch
	// maxBytes comes down to the topic's limit, which a producer may not be allowed to read.
	maxBytes int
	// inUse is set while a goroutine sends the batch, or prepares to.
	inUse    bool
	failures conn.Failures

	// Kafka keeps an epoch and a sequence for each producer's id in each partition.
	id       *int64
	epoch    int16
	sequence int32
}

type batch struct {
	*sarama.RecordBatch
	writes []*write
	bytes  int
}

// prune drops the first records if nobody waits for them.
func (q *writeQueue) prune() {
	if q.batch != nil && !slices.ContainsFunc(q.batch.writes, func(w *write) bool { return !w.abandoned() }) {
		q.dropBatch()
	}
	for len(q.waiting) > 0 && q.waiting[0].abandoned() {
		q.waiting[0], q.waiting = nil, q.waiting[1:]
	}
}

func (q *writeQueue) empty() bool { return q.batch == nil && len(q.waiting) == 0 }

// dropBatch starts a new epoch, since the broker may or may not have counted the batch.
func (q *writeQueue) dropBatch() { q.batch, q.epoch, q.sequence = nil, q.epoch+1, 0 }

func (q *writeQueue) epochsSpent() bool { return q.epoch == math.MaxInt16 }

func (q *writeQueue) hasID() bool { return q.id != nil && !q.epochsSpent() }

// seal returns the batch to send, for a queue that prune has left records in.
func (q *writeQueue) seal(cfg *sarama.Config) *batch {
	if q.batch != nil {
		return q.batch
	}
	first := q.waiting[0]
	b := &batch{RecordBatch: &sarama.RecordBatch{
		Version: recordFormat, Codec: cfg.Producer.Compression, CompressionLevel: cfg.Producer.CompressionLevel,
		ProducerID: *q.id, ProducerEpoch: q.epoch, FirstSequence: q.sequence,
		FirstTimestamp: first.timestamp, MaxTimestamp: first.timestamp,
	}}
	if first.packing == compressedAlone {
		b.Codec, b.CompressionLevel = sarama.CompressionZSTD, sarama.CompressionLevelDefault
	}
	for len(q.waiting) > 0 {
		w := q.waiting[0]
		if w != first && (first.packing != shared || w.packing != shared || b.bytes+w.size > q.maxBytes) {
			break
		}
		q.waiting[0], q.waiting = nil, q.waiting[1:]
		if !w.abandoned() {
			b.add(w)
		}
	}
	q.batch = b
	return b
}

func (b *batch) add(w *write) {
	record := &sarama.Record{
		Key: w.key, Value: w.value, Headers: make([]*sarama.RecordHeader, len(w.headers)),
		OffsetDelta: int64(len(b.Records)), TimestampDelta: w.timestamp.Sub(b.FirstTimestamp),
	}
	for i := range w.headers {
		record.Headers[i] = &w.headers[i]
	}
	if w.timestamp.After(b.MaxTimestamp) {
		b.MaxTimestamp = w.timestamp
	}
	b.LastOffsetDelta = int32(len(b.Records))
	b.Records, b.writes, b.bytes = append(b.Records, record), append(b.writes, w), b.bytes+w.size
}

// finishBatch acts on the broker's answer. A batch that is refused for what is in
// it is split, so that one caller's bad record fails no other's.
func (q *writeQueue) finishBatch(err error) {
	b := q.batch
	tooLarge := conn.IsAny(err, sarama.ErrMessageSizeTooLarge, sarama.ErrMessageSetSizeTooLarge)
	forgotten := conn.IsAny(err, sarama.ErrUnknownProducerID, sarama.ErrOutOfOrderSequenceNumber, sarama.ErrInvalidProducerEpoch)
	if err == nil || errors.Is(err, sarama.ErrDuplicateSequenceNumber) {
		q.batch, q.sequence, err = nil, (q.sequence+int32(len(b.writes)))&math.MaxInt32, nil
	} else {
		q.dropBatch()
	}
	switch several := len(b.writes) > 1; {
	case forgotten && b.FirstSequence > 0:
	case tooLarge && several:
		q.maxBytes = b.bytes / 2
	case several && conn.IsAny(err, sarama.ErrInvalidRecord, sarama.ErrInvalidMessage, sarama.ErrInvalidTimestamp):
		for _, w := range b.writes {
			w.packing = alone
		}
	default:
		if tooLarge {
			err = fmt.Errorf("%w: about %d bytes, and %w of topic %q", driver.ErrTooLarge, b.bytes, ErrOverTopicLimit, q.Topic)
		}
		for _, w := range b.writes {
			w.complete(err)
		}
		return
	}
	q.waiting = slices.Concat(b.writes, q.waiting)
}

func (q *writeQueue) failAll(err error) {
	if q.batch != nil {
		q.waiting = slices.Concat(q.batch.writes, q.waiting)
		q.dropBatch()
	}
	for _, w := range q.waiting {
		w.complete(err)
	}
	q.waiting = nil
}

// waitingSince goes back past the callers that have given up, if the failures do.
func (q *writeQueue) waitingSince() (since time.Time, waits bool) {
	var sealed []*write
	if q.batch != nil {
		sealed = q.batch.writes
	}
	for _, writes := range [][]*write{sealed, q.waiting} {
		i := slices.IndexFunc(writes, func(w *write) bool { return !w.abandoned() })
		switch {
		case i < 0:
		case q.failures.Cause != nil && q.failures.Since.Before(writes[i].queued):
			return q.failures.Since, true
		default:
			return writes[i].queued, true
		}
	}
	return since, false
}
