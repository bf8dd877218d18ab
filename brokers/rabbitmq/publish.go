package rabbitmq

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/publish"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/topology"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/wire"
	"github.com/mulligan/mulligan/deadletter"
)

func (b *broker) Publish(ctx context.Context, topic string, msgs []*message.Message) error {
	encoded, now := make([]amqp.Publishing, len(msgs)), time.Now()
	for i, msg := range msgs {
		var err error
		if encoded[i], err = b.codec.Encode(msg); err != nil {
			return fmt.Errorf("marshal message %d of %d: %w", i+1, len(msgs), err)
		}
		// RabbitMQ keeps no time of its own, and expires_after counts from this one.
		encoded[i].Timestamp = cmp.Or(encoded[i].Timestamp, now)
	}
	return b.publisher.PublishThroughFailover(ctx, publish.Batch{To: b.names.AddressOf(topic), Msgs: encoded, Headroom: wire.DeathHeadroom})
}

func (b *broker) deliver(ctx context.Context, to driver.Address, msgs []amqp.Publishing) error {
	if b.names.RoleOf(to.Queue) == topology.RoleReceipts {
		// Through its exchange, if it has one, a receipt reaches every listener.
		err := b.publisher.Publish(ctx, publish.Batch{To: wire.Address{Exchange: to.Queue}, Msgs: msgs})
		if !publish.IsMissing(err) {
			return err
		}
	}
	target := b.names.Locate(to)
	// amqp091 would cut a longer name short, and so send to another.
	if len(target.Exchange) > wire.MaxShortString || len(target.Key) > wire.MaxShortString {
		return fmt.Errorf("%w: the name of its destination is over %d bytes", deadletter.ErrUndeliverable, wire.MaxShortString)
	}
	err := b.publisher.Publish(ctx, publish.Batch{To: target, Msgs: msgs})
	if publish.IsMissing(err) && b.names.RoleOf(to.Queue) == topology.RoleForeign {
		// Other letters may name other origins, which are still there.
		return fmt.Errorf("%w: %w", deadletter.ErrUndeliverable, err)
	}
	return err
}
