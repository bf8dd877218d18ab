package rabbitmq

import (
	"context"
	"fmt"
	"log/slog"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"
)

type broker struct {
	options
	*names
	endpoint *endpoint
	// management is nil where the config names no management API.
	management *management
	provision  bool
	log        *slog.Logger
	publisher  *publisher
	// introduced is the set of consumers whose queue has been remarked on.
	introduced sync.Map
	// removers has the latest open removing cursor of each queue.
	removers sync.Map
	history  history
}

func (b *broker) Ping(ctx context.Context) error { return b.publisher.ping(ctx) }

func (b *broker) Publish(ctx context.Context, topic string, msgs []*message.Message) error {
	encoded := make([]amqp.Publishing, len(msgs))
	for i, msg := range msgs {
		var err error
		if encoded[i], err = b.codec.encode(msg); err != nil {
			return fmt.Errorf("marshal message %d of %d: %w", i+1, len(msgs), err)
		}
	}
	return b.publisher.publish(ctx, batch{to: b.addressOf(topic), msgs: encoded, headroom: deathHeadroom})
}

func (b *broker) Close() error {
	b.publisher.close()
	return nil
}
