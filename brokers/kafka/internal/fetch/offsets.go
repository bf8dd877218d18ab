package fetch

import (
	"context"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
)

// offsetsAt returns, for each partition, its first offset at a time or one of its ends.
func offsetsAt(ctx context.Context, cluster *conn.Cluster, at int64, partitions ...conn.TopicPartition) (map[conn.TopicPartition]int64, error) {
	byLeader := map[string][]conn.TopicPartition{}
	for _, p := range partitions {
		addr, _, err := cluster.LeaderOf(p)
		if err != nil {
			return nil, fmt.Errorf("partition %d: %w", p.Partition, err)
		}
		byLeader[addr] = append(byLeader[addr], p)
	}
	offsets := map[conn.TopicPartition]int64{}
	for addr, led := range byLeader {
		for i, listed := range ListOffsets(ctx, cluster, addr, led, at) {
			if listed.Err != nil {
				return nil, fmt.Errorf("partition %d: %w", led[i].Partition, listed.Err)
			}
			offsets[led[i]] = listed.Offset
		}
	}
	return offsets, nil
}

// Ranges returns what each partition of topic holds now.
func Ranges(ctx context.Context, cluster *conn.Cluster, topic string) ([]Range, error) {
	ranges, err := conn.UntilAvailable(ctx, cluster, conn.FailoverTimeout, func() ([]Range, error) {
		found, err := cluster.LookUp(ctx, topic, 0)
		if err != nil {
			return nil, err
		}
		partitions := make([]conn.TopicPartition, len(found.Partitions))
		for i := range partitions {
			partitions[i] = conn.TopicPartition{Topic: topic, Partition: int32(i)}
		}
		starts, err := offsetsAt(ctx, cluster, sarama.OffsetOldest, partitions...)
		if err != nil {
			return nil, err
		}
		ends, err := offsetsAt(ctx, cluster, sarama.OffsetNewest, partitions...)
		ranges := make([]Range, len(partitions))
		for i, p := range partitions {
			ranges[i] = Range{TopicPartition: p, Start: starts[p], End: ends[p]}
		}
		return ranges, err
	})
	err = explainDenial(topic, err)
	if err != nil && !conn.OutOfReach(err) {
		return nil, fmt.Errorf("topic %q: %w", topic, err)
	}
	return ranges, err
}

// End returns the offset that a partition's next record will have. As a rule it is one request.
func End(ctx context.Context, cluster *conn.Cluster, p conn.TopicPartition) (int64, error) {
	ends, err := WithLeaders(ctx, cluster, p.Topic, func() (map[conn.TopicPartition]int64, error) {
		return offsetsAt(ctx, cluster, sarama.OffsetNewest, p)
	})
	return ends[p], err
}

// Before returns the start of r, up to its first record with a timestamp of at or later.
func Before(ctx context.Context, cluster *conn.Cluster, r Range, at time.Time) (Range, error) {
	offsets, err := WithLeaders(ctx, cluster, r.Topic, func() (map[conn.TopicPartition]int64, error) {
		return offsetsAt(ctx, cluster, at.UnixMilli(), r.TopicPartition)
	})
	if first := offsets[r.TopicPartition]; err == nil && first >= 0 { // Kafka answers -1 if there is none
		r.End = min(max(first, r.Start), r.End)
	}
	return r, err
}

// FirstWrittenAfter returns the first offset of r that a leader later than epoch wrote,
// or else its end. Epochs only rise along a log. sarama has neither of Kafka's requests
// for this, so it reads the last batch and, if that is too new, bisects.
func FirstWrittenAfter(ctx context.Context, cluster *conn.Cluster, addr string, r Range, epoch, leaderEpoch int32) (int64, error) {
	low, high := r.Start, r.End
	for offset := high - 1; low < high; offset = low + (high-low)/2 {
		response, err := conn.AskNode(ctx, cluster, addr, conn.ToRead, func(node *sarama.Broker) (*sarama.FetchResponse, error) {
			request := NewRequest(cluster, smallestFetch)
			request.Isolation = sarama.ReadUncommitted
			request.AddBlock(r.Topic, r.Partition, offset, smallestFetch, leaderEpoch)
			return node.Fetch(request)
		})
		if err != nil {
			return 0, err
		}
		block, err := BlockOf(response, r.TopicPartition)
		if err != nil {
			return 0, err
		}
		// Where compaction has left nothing at offset, the batch is a later one, and
		// going back over the gap repeats nothing. With no batch at all, a log that is
		// known to differ is taken to differ here too.
		newer := high < r.End
		if len(block.RecordsSet) > 0 {
			batch := block.RecordsSet[0].RecordBatch
			newer = batch != nil && batch.PartitionLeaderEpoch > epoch && (high < r.End || batch.FirstOffset < r.End)
		}
		if newer {
			high = offset
		} else {
			low = offset + 1
		}
	}
	return high, nil
}

// ListedOffset is one partition's answer to [ListOffsets].
type ListedOffset struct {
	Offset int64
	Err    error
}

// ListOffsets asks the leader of some partitions for their first offsets at a time, or for one of their ends.
func ListOffsets(ctx context.Context, cluster *conn.Cluster, addr string, partitions []conn.TopicPartition, at int64) []ListedOffset {
	response, err := conn.AskNode(ctx, cluster, addr, conn.ToAsk, func(node *sarama.Broker) (*sarama.OffsetResponse, error) {
		request := sarama.NewOffsetRequest(cluster.Sarama.Version)
		for _, p := range partitions {
			request.AddBlock(p.Topic, p.Partition, at, 1)
		}
		return node.GetAvailableOffsets(request)
	})
	listed := make([]ListedOffset, len(partitions))
	for i, p := range partitions {
		if err != nil {
			listed[i].Err = err
		} else if block := response.GetBlock(p.Topic, p.Partition); block != nil {
			listed[i] = ListedOffset{block.Offset, conn.AsError(block.Err)}
		} else {
			listed[i].Err = sarama.ErrIncompleteResponse
		}
	}
	return listed
}
