package rabbitmq

import (
	"context"
	"errors"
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
	// streams is the set of those that are open.
	streams sync.Map
	history history
}

// Ping asks no queue itself, so that a client can be opened during a failover.
func (b *broker) Ping(ctx context.Context) error {
	err := b.publisher.ping(ctx)
	return errors.Join(err, b.conditions(func(s *stream) *condition { return &s.outage }))
}

// Degraded implements [driver.Degradable].
func (b *broker) Degraded() error {
	return b.conditions(func(s *stream) *condition { return &s.holdup })
}

func (b *broker) Publish(ctx context.Context, topic string, msgs []*message.Message) error {
	encoded := make([]amqp.Publishing, len(msgs))
	for i, msg := range msgs {
		var err error
		if encoded[i], err = b.codec.encode(msg); err != nil {
			return fmt.Errorf("marshal message %d of %d: %w", i+1, len(msgs), err)
		}
	}
	return b.publisher.publishThroughFailover(ctx, batch{to: b.addressOf(topic), msgs: encoded, headroom: deathHeadroom})
}

func (b *broker) Close() error {
	b.publisher.close()
	return nil
}
