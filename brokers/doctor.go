package brokers

import (
	"context"
	"errors"
	"fmt"

	"github.com/mulligan/mulligan/brokers/driver"
)

// Finding is the result of one of the checks of [Client.Examine].
type Finding = driver.Finding

// Examine checks the named consumer's topics and queues for settings that could
// lose its messages. It changes nothing, and an error means that it could not look.
// The findings include those on a broker that it drains.
func (c *Client) Examine(ctx context.Context, consumer string) ([]Finding, error) {
	cons, err := c.consumer(consumer)
	if err != nil {
		return nil, err
	}
	own, err := inspect(ctx, c, cons, driver.Inspector.Examine)
	if err != nil || cons.old == nil {
		return own, err
	}
	old, err := c.examineOld(ctx, cons.old)
	if err != nil {
		return nil, cons.onOldBroker(err)
	}
	return append(own, old...), nil
}

func (c *Client) examineOld(ctx context.Context, old *consumer) ([]Finding, error) {
	if _, err := c.planOld(ctx, old); errors.Is(err, errNeverThere) {
		return nil, err
	}
	findings, err := inspect(ctx, c, old, driver.Inspector.Examine)
	for i := range findings {
		findings[i].DrainFrom = old.broker.name
		findings[i].Subject += " on broker " + old.broker.name
	}
	return findings, err
}

func inspect[T any](ctx context.Context, c *Client, cons *consumer, ask func(driver.Inspector, context.Context, driver.Route) ([]T, error)) (answers []T, err error) {
	inspector, ok := cons.broker.Broker.(driver.Inspector)
	if !ok {
		return nil, nil
	}
	err = c.call(ctx, func(ctx context.Context) error {
		answers, err = ask(inspector, ctx, cons.route)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("consumer %s: %w", cons.route.Consumer, err)
	}
	return answers, nil
}
