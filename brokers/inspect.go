package brokers

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/mulligan/mulligan/brokers/driver"
)

type (
	// Resource is a topic, a queue or some other thing that a consumer needs.
	Resource = driver.Resource
	// Finding is the result of one of the checks of [Client.Examine].
	Finding = driver.Finding
)

// Plan lists what the named consumer needs on its broker, and which of that
// exists. It changes nothing. A broker that needs no provisioning lists nothing.
func (c *Client) Plan(ctx context.Context, consumer string) ([]Resource, error) {
	own, err := inspect(ctx, c, consumer, driver.Inspector.Plan)
	if err != nil || c.consumers[consumer].deadLettersOf == nil {
		return own, err
	}
	// The consumer whose dead letters this one reads is prepared first.
	first, err := c.Plan(ctx, c.consumers[consumer].deadLettersOf.route.Consumer)
	return append(first, slices.DeleteFunc(own, func(r Resource) bool {
		return slices.ContainsFunc(first, func(earlier Resource) bool { return earlier.Kind == r.Kind && earlier.Name == r.Name })
	})...), err
}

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

// Template describes all that the named broker's consumers need, for a tool
// that creates it: "cloudformation" for SQS and SNS, "rabbitmq" for RabbitMQ's
// definitions. It connects to nothing.
func Template(cfg Config, broker, format string, opts ...Option) (text []byte, err error) {
	c, err := assemble(cfg, opts)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	b, err := c.broker(broker)
	if err != nil {
		return nil, err
	}
	templater, ok := b.Broker.(driver.Templater)
	switch key := "brokers." + broker + ".url"; {
	case !ok:
		return nil, c.file.errorf(key, "there is no template for %s: run mulligan provision against it", b.address)
	case templater.TemplateFormat() != format:
		return nil, c.file.errorf(key, "the template for %s is %s, not %.40q", b.address, templater.TemplateFormat(), format)
	}
	routes := make([]driver.Route, len(b.consumers))
	for i, cons := range b.consumers {
		routes[i] = cons.route
	}
	return templater.Template(routes)
}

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
