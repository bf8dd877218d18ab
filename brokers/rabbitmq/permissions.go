package rabbitmq

import (
	"context"
	"fmt"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"
)

const grantCure = "grant it with rabbitmqctl set_permissions, as Security in docs/reference/rabbitmq.md shows"

// isDenied reads the text too, since both codes have other uses.
func isDenied(err error) bool {
	return (refusedWith(err, amqp.AccessRefused) || refusedWith(err, amqp.NotAllowed)) && strings.Contains(err.Error(), "refused for user")
}

func namePermission(err error) error {
	if refusedWith(err, amqp.AccessRefused) && isDenied(err) {
		return fmt.Errorf("missing permission: %w: %s", err, grantCure)
	}
	return err
}

// explainLook adds to the refusal of a passive declare what it takes, since the
// broker always names the configure permission. Up to 4.2.5 it takes none.
func (c *connection) explainLook(err error) error {
	if !isDenied(err) {
		return err
	}
	if version := c.version(); version == "4.2.6" || version == "4.3.0" {
		return fmt.Errorf("%w (RabbitMQ %s demands the configure permission even to look, until you upgrade to 4.2.7 or 4.3.1)", err, version)
	}
	return fmt.Errorf("%w (to look, the read permission is enough)", err)
}

// tryWrites returns an error if the user may not write a retry or a dead
// letter, which would otherwise come to light with the first failed message.
// Any other trouble is left for the real writes to meet.
func (s *stream) tryWrites(ctx context.Context) error {
	c, err := s.broker.endpoint.dial(ctx, "permissions")
	if err != nil {
		return err
	}
	defer c.close()
	// An alarm holds up whoever publishes, and must not keep a consumer from starting.
	c.cutOnAlarm.Store(true)
	defer context.AfterFunc(ctx, c.cut)()

	if err := c.rehearse(""); isDenied(err) {
		return fmt.Errorf("a retry could not be written: %w", err)
	}
	if !s.noExchange.Load() {
		if err := c.rehearse(s.route.DeadLetterQueue); isDenied(err) {
			return fmt.Errorf("a dead letter could not be written: %w", err)
		}
	}
	return nil
}

// rehearse publishes in a transaction that it rolls back: the broker checks the
// permission at once, and delivers nothing.
func (c *connection) rehearse(exchange string) error {
	return c.onChannel(func(channel *amqp.Channel) error {
		closes := channel.NotifyClose(make(chan *amqp.Error, 1))
		if err := channel.Tx(); err != nil {
			return err
		}
		if channel.Publish(exchange, "", false, false, amqp.Publishing{}) == nil && channel.TxRollback() == nil {
			return nil
		}
		_ = channel.Close() // so that closes is sure to yield
		return closedBy(<-closes)
	})
}
