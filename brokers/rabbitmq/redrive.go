package rabbitmq

import (
	"context"
	"errors"
	"fmt"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/publish"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/topology"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/wire"
	"github.com/mulligan/mulligan/deadletter"
)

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
