package brokers

import (
	"context"
	"fmt"

	"github.com/mulligan/mulligan/brokers/driver"
)

// Finding is the result of one of the checks of [Client.Examine].
type Finding = driver.Finding

// Examine checks the named consumer's topics and queues for settings that could
// lose its messages. It changes nothing, and an error means that it could not look.
func (c *Client) Examine(ctx context.Context, consumer string) ([]Finding, error) {
	return inspect(ctx, c, consumer, driver.Inspector.Examine)
}

func inspect[T any](ctx context.Context, c *Client, name string, ask func(driver.Inspector, context.Context, driver.Route) ([]T, error)) (answers []T, err error) {
	cons, err := c.consumer(name)
	if err != nil {
		return nil, err
	}
	inspector, ok := cons.broker.Broker.(driver.Inspector)
	if !ok {
		return nil, nil
	}
	err = c.call(ctx, func(ctx context.Context) error {
		answers, err = ask(inspector, ctx, cons.route)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("consumer %s: %w", name, err)
	}
	return answers, nil
}
