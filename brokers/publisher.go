package brokers

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/brokers/internal/brokerurl"
	"github.com/mulligan/mulligan/brokers/internal/failing"
	"github.com/mulligan/mulligan/internal/attempt"
)

// Publisher returns a publisher for the named broker. Its Publish returns nil
// only when the broker has stored every message, and gives up after 30 seconds
// with no progress; after an error some may have been stored. Its Close does
// nothing, because a router closes a publisher that other handlers still use.
func (c *Client) Publisher(broker string) (message.Publisher, error) {
	b, err := c.broker(broker)
	if err != nil {
		return nil, err
	}
	return &publisher{client: c, broker: b}, nil
}

// publishChunk is how many messages share one callTimeout.
const publishChunk = 1000

type publisher struct {
	client *Client
	broker *broker
}

func (p *publisher) Publish(topic string, msgs ...*message.Message) error {
	if err := p.publish(topic, msgs); err != nil {
		err = fmt.Errorf("publish to %q on broker %s: %w", brokerurl.RedactQueue(topic), p.broker.name, err)
		attempt.PublishFailed(msgs, err)
		return err
	}
	return nil
}

// publish does not follow the messages' contexts. A handler's output often
// inherits one that shutdown has cancelled, and finished work must still go out.
func (p *publisher) publish(topic string, msgs []*message.Message) error {
	if topic == "" || !usableName(topic) {
		return errors.New("a topic's name must be 1 to 255 bytes of printable text, with no space at either end")
	}
	ctx := context.Background()
	if p.broker.mustPrepare(topic) {
		if err := p.watch(func() error { return p.client.prepareTopic(ctx, p.broker, topic) }); err != nil {
			return err
		}
	}
	for chunk := range slices.Chunk(msgs, publishChunk) {
		err := p.watch(func() error {
			return p.client.call(ctx, func(ctx context.Context) error { return p.broker.Publish(ctx, topic, chunk) })
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// watch shows a step that is blocked in the log and the health check.
func (p *publisher) watch(step func() error) error {
	op := &failing.Op{Doing: "publish on broker " + p.broker.name}
	defer p.broker.publishes.Clear(op)
	return p.broker.publishes.Try(op, step, func() { p.client.logBlocked(p.client.logger, p.broker, op.Doing) })
}

func (p *publisher) Close() error { return nil }

// Scheme implements [attempt.Destination].
func (p *publisher) Scheme() string { return brokerurl.Scheme(p.broker.address) }
