package brokertest

import (
	"context"
	"errors"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
)

var errGarbled = errors.New("unknown schema")

// fussyDriver stands for a user's own codec: it cannot decode the message "garbled".
type (
	fussyDriver   struct{ driver.Driver }
	fussyBroker   struct{ driver.Broker }
	fussyStream   struct{ driver.Stream }
	fussyDelivery struct{ driver.Delivery }
)

func (d fussyDriver) Open(settings driver.Settings) (driver.Broker, error) {
	broker, err := d.Driver.Open(settings)
	return fussyBroker{broker}, err
}

func (b fussyBroker) Consume(ctx context.Context, route driver.Route) (driver.Stream, error) {
	stream, err := b.Broker.Consume(ctx, route)
	return fussyStream{stream}, err
}

func (s fussyStream) Receive(ctx context.Context, limit int) ([]driver.Delivery, error) {
	deliveries, err := s.Stream.Receive(ctx, limit)
	return pluck(deliveries, func(d driver.Delivery) driver.Delivery { return fussyDelivery{d} }), err
}

func (d fussyDelivery) Decode(first *deadletter.Origin) (*message.Message, error) {
	msg, err := d.Delivery.Decode(first)
	if err == nil && msg.UUID == "garbled" {
		return nil, errGarbled
	}
	return msg, err
}
