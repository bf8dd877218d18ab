package wire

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

// stockContext is a context that answers those readers for one record.
type stockContext struct {
	context.Context
	record sarama.ConsumerMessage
}

func (c *stockContext) Value(key any) any {
	switch key {
	case partitionKey:
		return c.record.Partition
	case offsetKey:
		return c.record.Offset
	case timestampKey:
		return c.record.Timestamp
	case recordKeyKey:
		return bytes.Clone(c.record.Key)
	default:
		return nil
	}
}
