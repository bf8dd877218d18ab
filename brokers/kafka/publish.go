package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/brokers/kafka/internal/produce"
	"github.com/mulligan/mulligan/brokers/kafka/internal/topology"
	"github.com/mulligan/mulligan/brokers/kafka/internal/wire"
)

func (b *broker) Publish(ctx context.Context, topic string, msgs []*message.Message) error {
	if err := topology.CheckName(topic); err != nil {
		return err
	}
	records := make([]*sarama.ProducerMessage, len(msgs))
	for i, msg := range msgs {
		var err error
		if records[i], err = wire.Encode(b.marshaler, topic, msg); err != nil {
			return err
		}
	}
	// A marshaler may choose another topic.
	for len(records) > 0 {
		n := 1
		for n < len(records) && records[n].Topic == records[0].Topic {
			n++
		}
		if err := b.publishTo(ctx, cmp.Or(records[0].Topic, topic), records[:n]); err != nil {
			return err
		}
		records = records[n:]
	}
	return nil
}

func (b *broker) publishTo(ctx context.Context, topic string, records []*sarama.ProducerMessage) error {
	err := cmp.Or(b.producer.Send(ctx, topic, records...)...)
	if errors.Is(err, produce.ErrOverTopicLimit) {
		if own, _ := topology.ReadSettings(ctx, b.cluster, topic); own[topology.SizeLimitSetting].Value != "" {
			return fmt.Errorf("%w, which is %d", err, own.SizeLimit())
		}
	}
	return err
}
