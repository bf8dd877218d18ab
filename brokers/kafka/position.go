package kafka

import (
	"bytes"
	"context"

	"github.com/IBM/sarama"
	stock "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
)

// The context keys of watermill-kafka, which exports only their readers.
var (
	partitionKey = keyReadBy(stock.MessagePartitionFromCtx)
	offsetKey    = keyReadBy(stock.MessagePartitionOffsetFromCtx)
	timestampKey = keyReadBy(stock.MessageTimestampFromCtx)
	recordKeyKey = keyReadBy(stock.MessageKeyFromCtx)
)

func keyReadBy[T any](read func(context.Context) (T, bool)) any {
	spy := &keySpy{Context: context.Background()}
	read(spy)
	return spy.asked
}

type keySpy struct {
	context.Context
	asked any
}

func (s *keySpy) Value(key any) any {
	s.asked = key
	return nil
}

// position is a context that answers those readers for one record.
type position struct {
	context.Context
	record sarama.ConsumerMessage
}

func (p *position) Value(key any) any {
	switch key {
	case partitionKey:
		return p.record.Partition
	case offsetKey:
		return p.record.Offset
	case timestampKey:
		return p.record.Timestamp
	case recordKeyKey:
		return bytes.Clone(p.record.Key)
	default:
		return nil
	}
}
