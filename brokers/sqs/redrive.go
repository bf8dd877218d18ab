package sqs

import (
	"context"
	"fmt"
	"slices"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
)

func (b *broker) Send(ctx context.Context, to driver.Address, parcels []driver.Parcel) []error {
	destination, err := b.names.DestinationAt(to)
	if err != nil {
		return slices.Repeat([]error{fmt.Errorf("%w: %w", deadletter.ErrUndeliverable, err)}, len(parcels))
	}
	sender, err := b.senderTo(ctx, destination)
	if err != nil {
		return slices.Repeat([]error{err}, len(parcels))
	}
	return sender.sendEach(ctx, parcels)
}
