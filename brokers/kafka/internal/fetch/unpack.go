package fetch

import (
	"reflect"
	"slices"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
)

// BlockOf returns a partition's part of a response, or the error that is in its place.
func BlockOf(response *sarama.FetchResponse, at conn.TopicPartition) (*sarama.FetchResponseBlock, error) {
	block := response.GetBlock(at.Topic, at.Partition)
	if block == nil {
		return nil, sarama.ErrIncompleteResponse
	}
	return block, conn.AsError(block.Err)
}

// Unpack returns the committed records of r that block holds, and advances r past them.
func Unpack(block *sarama.FetchResponseBlock, r *Range) (records []*sarama.ConsumerMessage) {
	from := r.Start
	r.Start = max(r.Start, pastEmptyBatches(block))
	add := func(record sarama.ConsumerMessage) {
		if record.Offset >= from && record.Offset < r.End {
			record.Topic, record.Partition = r.Topic, r.Partition
			records = append(records, &record)
		}
	}
	aborted := block.AbortedTransactions
	for _, set := range block.RecordsSet {
		batch := set.RecordBatch
		if batch == nil {
			r.Start = max(r.Start, unpackOld(set.MsgSet, add))
			continue
		}
		if batch.PartialTrailingRecord {
			r.Start = max(r.Start, batch.FirstOffset)
			break
		}
		r.Start = max(r.Start, batch.LastOffset()+1)
		r.Transactional = r.Transactional || batch.IsTransactional
		covers := func(t *sarama.AbortedTransaction) bool {
			return t.ProducerID == batch.ProducerID && t.FirstOffset <= batch.LastOffset()
		}
		if batch.Control {
			aborted = slices.DeleteFunc(aborted, covers) // the marker ends the transaction
			continue
		}
		if batch.IsTransactional && slices.ContainsFunc(aborted, covers) {
			continue
		}
		for _, stored := range batch.Records {
			at := batch.FirstTimestamp.Add(stored.TimestampDelta)
			if batch.LogAppendTime {
				at = batch.MaxTimestamp
			}
			add(sarama.ConsumerMessage{Offset: batch.FirstOffset + stored.OffsetDelta, Timestamp: at, Key: stored.Key, Value: stored.Value, Headers: stored.Headers})
		}
	}
	return records
}

// unpackOld reads the format from before Kafka 0.11, and returns the offset after it.
func unpackOld(set *sarama.MessageSet, add func(sarama.ConsumerMessage)) (next int64) {
	for _, outer := range set.Messages {
		inner := outer.Messages()
		for _, m := range inner {
			// A compressed block has the offset of its last message, and theirs may be relative.
			record := sarama.ConsumerMessage{Offset: outer.Offset - inner[len(inner)-1].Offset + m.Offset, Timestamp: m.Msg.Timestamp, Key: m.Msg.Key, Value: m.Msg.Value}
			if outer.Msg.LogAppendTime {
				record.Timestamp = outer.Msg.Timestamp
			}
			add(record)
		}
		next = outer.Offset + 1
	}
	return next
}

// pastEmptyBatches returns the offset after a block of batches that compaction has
// emptied, or 0. sarama leaves those out, and exports no sign of them. To step on
// blindly would skip a record whenever a broker sent nothing for another reason.
func pastEmptyBatches(block *sarama.FetchResponseBlock) int64 {
	next := reflect.Indirect(reflect.ValueOf(block).Elem().FieldByName("recordsNextOffset"))
	if len(block.RecordsSet) > 0 || !next.CanInt() {
		return 0
	}
	return next.Int()
}
