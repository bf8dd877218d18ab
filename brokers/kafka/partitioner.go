package kafka

import "github.com/IBM/sarama"

// pin, as a record's Metadata, names the partition that it goes to.
type pin int32

// pinning sends a record to the partition that it names, if the topic has that
// one, and leaves the others to the configured partitioner.
type pinning struct{ sarama.Partitioner }

func (p pinning) Partition(record *sarama.ProducerMessage, partitions int32) (int32, error) {
	if to := pinOf(record); to >= 0 && to < partitions {
		return to, nil
	}
	return p.Partitioner.Partition(record, partitions)
}

// MessageRequiresConsistency makes sarama choose among all partitions, and not
// only those that have a leader, so that a choice is a partition's number.
func (p pinning) MessageRequiresConsistency(record *sarama.ProducerMessage) bool {
	if pinOf(record) >= 0 {
		return true
	}
	if dynamic, ok := p.Partitioner.(sarama.DynamicConsistencyPartitioner); ok {
		return dynamic.MessageRequiresConsistency(record)
	}
	return p.RequiresConsistency()
}

// pinOf is negative for a record that names no partition.
func pinOf(record *sarama.ProducerMessage) int32 {
	if t, ok := record.Metadata.(ticket); ok {
		if to, pinned := t.metadata.(pin); pinned {
			return int32(to)
		}
	}
	return -1
}
