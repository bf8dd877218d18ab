package brokers

import (
	"context"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/brokers/driver"
)

// Subscriber returns a subscriber for the named consumer. A nack is a failed
// attempt; add middleware.Retry to the handler so that its errors steer the
// policy and reach the failure record.
//
// A consumer serves one handler: a second Subscribe to it is refused while the
// first is open, through any subscriber of this client.
//
// The subscriber stops when it is closed or when the context given to
// Subscribe ends: it cancels the messages in flight, acknowledges those that
// succeed all the same, and returns the rest with no attempt spent. The client
// stays open. The subscriber is also a [message.SubscribeInitializer].
func (c *Client) Subscriber(consumer string) (message.Subscriber, error) {
	cons, err := c.consumer(consumer)
	if err != nil {
		return nil, err
	}
	return &subscriber{client: c, consumer: cons}, nil
}

type subscriber struct {
	client        *Client
	consumer      *consumer
	subscriptions subscriptionSet
}

func (s *subscriber) SubscribeInitialize(topic string) error {
	return s.prepare(context.Background(), topic)
}

func (s *subscriber) prepare(ctx context.Context, topic string) error {
	if route := s.consumer.route; s.consumer.broker.naming.canonical(topic) != route.Topic {
		return s.client.file.errorf("consumers."+route.Consumer+".topic",
			"is %q, but the handler subscribes to %q: make them the same, or add a consumer for that topic", route.Topic, topic)
	}
	return s.client.prepare(ctx, s.consumer)
}

func (s *subscriber) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	sub := newSubscription(ctx, s.client, s.consumer)
	stream, err := s.open(sub, topic)
	leave := func(err error) {
		sub.end(err)
		s.subscriptions.remove(sub)
		s.client.subscriptions.remove(sub)
	}
	if err != nil {
		leave(nil)
		return nil, err
	}
	go func() { leave(sub.run(stream)) }()
	return sub.out, nil
}

// open enrols sub before it starts, so that a Close can interrupt the start.
func (s *subscriber) open(sub *subscription, topic string) (stream driver.Stream, err error) {
	if !s.subscriptions.add(sub) || !s.client.subscriptions.add(sub) {
		return nil, ErrClosed
	}
	if err := s.prepare(sub.running, topic); err != nil {
		return nil, err
	}
	if err := s.claim(sub); err != nil {
		return nil, err
	}
	err = s.client.call(sub.running, func(ctx context.Context) (err error) {
		stream, err = s.consumer.broker.Consume(ctx, s.consumer.route)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("consumer %s: %w", s.consumer.route.Consumer, err)
	}
	return stream, nil
}

// claim makes sub its consumer's only subscription, once any that is stopping has
// ended. Two would each get a part of the messages, and of the other's retries.
func (s *subscriber) claim(sub *subscription) error {
	for {
		other := s.consumer.subscription.Load()
		switch {
		case other == nil:
		case other.running.Err() == nil:
			return s.client.file.errorf("consumers."+s.consumer.route.Consumer,
				"already has a handler, and two would split its messages between them: add a consumer for each handler or, to handle more at once, raise concurrency")
		case !await(sub.running, nil, other.ended):
			return sub.running.Err()
		}
		if s.consumer.subscription.CompareAndSwap(other, sub) {
			return nil
		}
	}
}

func (s *subscriber) Close() error { return s.subscriptions.close() }
