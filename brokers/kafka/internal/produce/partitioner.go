package produce

import (
	"slices"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
	"github.com/mulligan/mulligan/brokers/kafka/internal/wire"
)

// partitions is a topic's, as a partitioner may choose among them.
type partitions struct {
	count int32
	// led has those with a leader or, if there are none, all.
	led []int32
}

func partitionsOf(topic conn.TopicLeaders) (ps partitions) {
	someLed := slices.ContainsFunc(topic.Partitions, func(l conn.Leader) bool { return l.Node >= 0 })
	for _, l := range topic.Partitions {
		if l.Node >= 0 || !someLed {
			ps.led = append(ps.led, ps.count)
		}
		ps.count++
	}
	return ps
}

// choose keeps a key on its partition, though that has no leader, and sends other records around it.
func (ps partitions) choose(partitioner sarama.Partitioner, record *sarama.ProducerMessage) (int32, error) {
	if to, pinned := record.Metadata.(wire.Pin); pinned && to >= 0 && int32(to) < ps.count {
		return int32(to), nil
	}
	consistent := partitioner.RequiresConsistency()
	if dynamic, ok := partitioner.(sarama.DynamicConsistencyPartitioner); ok {
		consistent = dynamic.MessageRequiresConsistency(record)
	}
	among := ps.count
	if !consistent {
		among = int32(len(ps.led))
	}
	choice, err := partitioner.Partition(record, among)
	switch {
	case err != nil:
		return 0, err
	case choice < 0 || choice >= among:
		return 0, sarama.ErrInvalidPartition
	case consistent:
		return choice, nil
	default:
		return ps.led[choice], nil
	}
}
