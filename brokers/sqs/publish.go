package sqs

import (
	"cmp"
	"context"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/brokers/sqs/internal/conn"
	"github.com/mulligan/mulligan/brokers/sqs/internal/topology"
	"github.com/mulligan/mulligan/brokers/sqs/internal/wire"
)

func (b *broker) Publish(ctx context.Context, topic string, msgs []*message.Message) error {
	to, err := b.names.Destination(topic)
	if err != nil {
		return err
	}
	sender, err := b.senderTo(ctx, to)
	if err != nil {
		return err
	}
	encoded := make([]outgoing, len(msgs))
	for i, msg := range msgs {
		plain, record := wire.FromWatermill(msg)
		var deduplicationID string
		// To watermill-aws, the group and deduplication ids are plain metadata on a standard queue.
		if to.IsTopic || sender.fifo {
			deduplicationID = wire.TakeIDs(&plain, sender.fifo)
		}
		// AWS enforces a lower limit itself, so a publisher need not be allowed to read it.
		encoded[i], err = sender.encode(plain, record, conn.MaxMessageSize)
		if err != nil {
			return err
		}
		encoded[i].deduplicationID = cmp.Or(deduplicationID, encoded[i].deduplicationID)
	}
	return sender.sendAll(ctx, encoded)
}

// senderTo returns the one sender that all publishers and redrives to a destination share.
func (b *broker) senderTo(ctx context.Context, to topology.Destination) (*sender, error) {
	if to.IsTopic {
		return b.topicSenders.Get(to.Name, func() (*sender, error) { return b.openTopicSender(ctx, to.Name) })
	}
	return b.queueSenders.Get(to.Name, func() (*sender, error) { return b.openQueueSender(ctx, to.Name) })
}

func (b *broker) openQueueSender(ctx context.Context, name string) (*sender, error) {
	api, err := b.connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	url, err := api.QueueURL(ctx, name)
	if conn.IsNoQueue(err) {
		return nil, topology.Missing("queue", name)
	} else if err != nil {
		return nil, err
	}
	return newQueueSender(b.sends, api, name, url), nil
}

func (b *broker) openTopicSender(ctx context.Context, name string) (*sender, error) {
	api, err := b.connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	arn, err := b.provisioner.TopicARN(ctx, api, name)
	if err != nil {
		return nil, err
	}
	return newTopicSender(b.sends, api, name, arn), nil
}
