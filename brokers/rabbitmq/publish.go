package rabbitmq

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/publish"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/topology"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/wire"
	"github.com/mulligan/mulligan/deadletter"
)

func (b *broker) Publish(ctx context.Context, topic string, msgs []*message.Message) error {
	encoded := make([]amqp.Publishing, len(msgs))
	for i, msg := range msgs {
		var err error
		if encoded[i], err = b.codec.Encode(msg); err != nil {
			return fmt.Errorf("marshal message %d of %d: %w", i+1, len(msgs), err)
		}
	}
	return b.publisher.PublishThroughFailover(ctx, publish.Batch{To: b.names.AddressOf(topic), Msgs: encoded, Headroom: wire.DeathHeadroom})
}

func (b *broker) Send(ctx context.Context, to driver.Address, parcels []driver.Parcel) []error {
	frameSize, err := b.publisher.FrameSize(ctx)
	if err != nil {
		return slices.Repeat([]error{err}, len(parcels))
	}
	results := make([]error, len(parcels))
	msgs, places := make([]amqp.Publishing, 0, len(parcels)), make([]int, 0, len(parcels))
	for i := range parcels {
		msg, err := b.encodeParcel(&parcels[i], to, frameSize)
		results[i] = err
		if err == nil {
			msgs, places = append(msgs, msg), append(places, i)
		}
	}
	for len(msgs) > 0 {
		// A body that may be refused goes alone, so that the refusal is its own.
		count := slices.IndexFunc(msgs, func(msg amqp.Publishing) bool { return len(msg.Body) > publish.SafeBodySize })
		if count < 0 {
			count = len(msgs)
		}
		count = max(count, 1)
		err := b.deliver(ctx, to, msgs[:count])
		if err != nil && !errors.Is(err, driver.ErrTooLarge) {
			count = len(msgs) // the rest would overtake these
		}
		for _, place := range places[:count] {
			results[place] = err
		}
		msgs, places = msgs[count:], places[count:]
	}
	return results
}

func (b *broker) encodeParcel(parcel *driver.Parcel, to driver.Address, frameSize int) (amqp.Publishing, error) {
	msg, err := wire.Storable(parcel.Message)
	if err != nil {
		return msg, fmt.Errorf("%w: %w", deadletter.ErrUndeliverable, err)
	}
	headroom := wire.CountHeadroom
	if parcel.Record != nil {
		msg.Headers[deadletter.RecordHeader] = string(parcel.Record)
		if b.names.RoleOf(to.Queue) != topology.RoleDeadLetters {
			headroom = wire.DeathHeadroom
		}
	}
	return msg, wire.CheckHeaders(&msg, frameSize, headroom)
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
