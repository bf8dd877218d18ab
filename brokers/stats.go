package brokers

import (
	"context"
	"fmt"

	"github.com/mulligan/mulligan/brokers/driver"
)

// Stats are the sizes of a consumer's queues. Nil is what its broker cannot tell.
type Stats = driver.Stats

// Stats measures the named consumer's queues. It creates and changes nothing.
func (c *Client) Stats(ctx context.Context, consumer string) (stats Stats, err error) {
	cons, err := c.consumer(consumer)
	if err != nil {
		return Stats{}, err
	}
	err = c.call(ctx, func(ctx context.Context) error {
		stats, err = cons.broker.Measure(ctx, cons.route)
		return err
	})
	if err != nil {
		return Stats{}, fmt.Errorf("consumer %s: %w", consumer, err)
	}
	return stats, nil
}
