package brokers

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/ThreeDotsLabs/watermill/message"
	"golang.org/x/sync/errgroup"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/brokerurl"
	"github.com/mulligan/mulligan/brokers/internal/control"
	"github.com/mulligan/mulligan/brokers/internal/subscription"
	"github.com/mulligan/mulligan/internal/wait"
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
	subscriptions subscription.Set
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
	outlet := subscription.NewOutlet(s.consumer.route.Concurrency, s.consumer.old != nil)
	orders := s.client.newWatcher(s.consumer)
	sub := subscription.New(ctx, s.client.subscriptionConfig(s.consumer, outlet, orders))
	stream, err := s.open(sub, topic, orders)
	leave := func(err error) {
		outlet.Close()
		sub.End(err)
		s.subscriptions.Remove(sub)
		s.client.subscriptions.Remove(sub)
	}
	if err != nil {
		leave(nil)
		return nil, err
	}
	go func() {
		var beside errgroup.Group
		beside.Go(func() error {
			orders.Run(sub.Context())
			return nil
		})
		if old := s.consumer.old; old != nil {
			beside.Go(func() error { return s.client.drain(sub.Context(), old, outlet, orders) })
		}
		err := sub.Run(stream)
		leave(errors.Join(err, beside.Wait()))
	}()
	return outlet.Messages(), nil
}

func (c *Client) subscriptionConfig(cons *consumer, outlet *subscription.Outlet, orders *control.Watcher) subscription.Config {
	b, drainFrom := cons.broker, ""
	if cons.isOld {
		drainFrom = b.name
	}
	return subscription.Config{
		Route: cons.route, Rules: cons.rules, Outlet: outlet, Orders: orders, Build: c.build,
		Broker: b, Scheme: brokerurl.Scheme(b.address), DrainFrom: drainFrom, Process: c.process,
		Logger: c.logger, Observer: c.observer, OnRetry: c.onRetry, OnDeadLetter: c.onDeadLetter, ShutdownGrace: c.shutdownGrace,
		ReturnTo:   cons.returnTo,
		LogBlocked: func(log *slog.Logger, doing string) { c.logBlocked(log, b, doing) },
		SendLate: func(ctx context.Context, to driver.Address, parcels []driver.Parcel) []error {
			return c.send(ctx, b, to, parcels)
		},
	}
}

// open registers sub before it starts, so that a Close can interrupt the start.
func (s *subscriber) open(sub *subscription.Subscription, topic string, orders *control.Watcher) (driver.Stream, error) {
	added := s.subscriptions.Add(sub) && s.client.subscriptions.Add(sub)
	if !added {
		return nil, ErrClosed
	}
	if err := s.prepare(sub.Context(), topic); err != nil {
		return nil, err
	}
	if err := s.claim(sub); err != nil {
		return nil, err
	}
	orders.Update(sub.Context())
	return s.client.consume(sub.Context(), s.consumer, orders)
}

func (c *Client) consume(ctx context.Context, cons *consumer, orders *control.Watcher) (stream driver.Stream, err error) {
	route := cons.route
	route.Paused = orders.State().Pause != nil
	err = c.call(ctx, func(ctx context.Context) (err error) {
		stream, err = cons.broker.Consume(ctx, route)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("consumer %s: %w", cons.route.Consumer, err)
	}
	return stream, nil
}

// claim makes sub its consumer's only subscription, once any that is stopping has
// ended. Two would each get a part of the messages, and of the other's retries.
func (s *subscriber) claim(sub *subscription.Subscription) error {
	for {
		other := s.consumer.subscription.Load()
		if other != nil && other.Context().Err() == nil {
			return s.client.file.errorf("consumers."+s.consumer.route.Consumer,
				"already has a handler, and two would split its messages between them: add a consumer for each handler or, to handle more at once, raise concurrency")
		}
		if other != nil && !wait.Event(sub.Context(), other.Ended(), nil) {
			return sub.Context().Err()
		}
		claimed := s.consumer.subscription.CompareAndSwap(other, sub)
		if claimed {
			return nil
		}
	}
}

func (s *subscriber) Close() error { return s.subscriptions.Close() }
