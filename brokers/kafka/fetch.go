package kafka

import (
	"fmt"
	"slices"

	"github.com/IBM/sarama"
)

const (
	// fetchVersion came with Kafka 2.1, and is the first that serves zstd.
	fetchVersion = 10
	// Kafka sends the first batch whole, whatever size is asked for.
	smallestFetch, largestFetch = 16 << 10, 2 << 20
	// fetchYield is about what the records of one fetch should take in memory.
	fetchYield = 2 << 20
)

// nextFetchSize goes by what the last fetch came to, since compressed or tiny
// records take many times their size on the wire.
func nextFetchSize(last int, records []*sarama.ConsumerMessage) int {
	yield := 1
	for _, record := range records {
		yield += sizeOf(record)
	}
	growth := min(fetchYield/float64(yield), 4)
	return min(max(int(float64(last)*growth), smallestFetch), largestFetch)
}

func (l *logReader) fetch(e extent) (*sarama.FetchResponseBlock, error) {
	leader, epoch, err := l.client.LeaderAndEpoch(e.topic, e.partition)
	if err != nil {
		return nil, err
	}
	request := &sarama.FetchRequest{Version: fetchVersion, MaxBytes: int32(e.fetchSize), Isolation: sarama.ReadCommitted, SessionEpoch: -1}
	request.AddBlock(e.topic, e.partition, e.start, request.MaxBytes, epoch)
	response, err := leader.Fetch(request)
	if err != nil {
		_ = leader.Close()
		return nil, err
	}
	block := response.GetBlock(e.topic, e.partition)
	switch {
	case block == nil:
		return nil, sarama.ErrIncompleteResponse
	case block.Err == sarama.ErrOffsetOutOfRange:
		return block, nil
	default:
		return block, asError(block.Err)
	}
}

// unpack returns the committed records of e that block holds, and advances e past them.
func unpack(block *sarama.FetchResponseBlock, e *extent) (records []*sarama.ConsumerMessage, _ error) {
	from := e.start
	e.start++ // past a batch that compaction has emptied, which sarama leaves out
	aborted := block.AbortedTransactions
	for _, set := range block.RecordsSet {
		batch := set.RecordBatch
		if batch == nil {
			return nil, fmt.Errorf("topic %q holds records from before Kafka 0.11, which have no headers", e.topic)
		}
		if batch.PartialTrailingRecord {
			e.start = max(e.start, batch.FirstOffset)
			break
		}
		e.start = max(e.start, batch.LastOffset()+1)
		e.transactional = e.transactional || batch.IsTransactional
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
		for _, r := range batch.Records {
			record := &sarama.ConsumerMessage{
				Topic: e.topic, Partition: e.partition, Offset: batch.FirstOffset + r.OffsetDelta,
				Timestamp: batch.FirstTimestamp.Add(r.TimestampDelta), Key: r.Key, Value: r.Value, Headers: r.Headers,
			}
			if batch.LogAppendTime {
				record.Timestamp = batch.MaxTimestamp
			}
			if record.Offset >= from && record.Offset < e.end {
				records = append(records, record)
			}
		}
	}
	return records, nil
}
