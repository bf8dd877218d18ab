package brokers

import (
	"context"
	"errors"
	"slices"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
)

// shipment is a message and the record, if any, that is to go with it.
type shipment struct {
	deadletter.Message
	record    *deadletter.Record
	partition *int32
}

// ship sends each message with the largest form of its record that the broker
// takes, and at last with none.
func (q *DeadLetterQueue) ship(ctx context.Context, to driver.Address, shipments []shipment) []error {
	results := make([]error, len(shipments))
	pending := make([]int, len(shipments))
	for i := range pending {
		pending[i] = i
	}
	for step := 0; step <= len(recordLimits) && len(pending) > 0; step++ {
		parcels := make([]driver.Parcel, len(pending))
		for i, place := range pending {
			parcels[i].Message, parcels[i].Partition = shipments[place].Message, shipments[place].partition
			if record := shipments[place].record; record != nil && step < len(recordLimits) {
				parcels[i].Record = record.Encode(recordLimits[step])
			}
		}
		for i, err := range q.client.send(ctx, q.broker, to, parcels) {
			if results[pending[i]] = err; err == nil && step > 0 {
				q.client.logger.Warn("a letter has no room for its whole record, and went with less or none", "id", shipments[pending[i]].record.ID)
			}
		}
		pending = slices.DeleteFunc(pending, func(place int) bool {
			return shipments[place].record == nil || !errors.Is(results[place], driver.ErrTooLarge)
		})
	}
	return results
}

func (c *Client) send(ctx context.Context, b *broker, to driver.Address, parcels []driver.Parcel) (results []error) {
	err := c.call(ctx, func(ctx context.Context) error {
		results = b.Send(ctx, to, parcels)
		return nil
	})
	if err != nil {
		return slices.Repeat([]error{err}, len(parcels))
	}
	return results
}
