package bench_test

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/kafka"
	"github.com/mulligan/mulligan/brokers/rabbitmq"
	"github.com/mulligan/mulligan/brokers/sqs"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/middleware"
	"github.com/mulligan/mulligan/retry"
)

const concurrency = 64

// open logs nothing, and nor do the peers.
func (q queue) open(ctx context.Context, opts ...brokers.Option) (*brokers.Client, error) {
	return brokers.Open(ctx, brokers.Config{
		Brokers: map[string]brokers.BrokerConfig{"main": {URL: q.URL, Provision: true}},
		Retry: brokers.RetryConfig{
			MaxAttempts: new(maxAttempts), InitialDelay: new(q.Delay), MaxDelay: new(time.Hour), Multiplier: new(1.0), Jitter: new(0.0),
		},
		Consumers: map[string]brokers.ConsumerConfig{q.Consumer: {Topic: q.Topic, Concurrency: cmp.Or(q.Concurrency, concurrency), Ordering: cmp.Or(q.Ordering, brokers.OrderKey)}},
	}, append(opts, kafka.Driver(), rabbitmq.Driver(), sqs.Driver(), brokers.WithLogger(slog.New(slog.DiscardHandler)))...)
}

func consumeWithMulligan(ctx context.Context, tr trial, t *tally) error {
	return runHandler(ctx, tr, t, func(msg *message.Message) error { return t.handle(msg.Payload) })
}

func runHandler(ctx context.Context, tr trial, t *tally, handler message.NoPublishHandlerFunc) error {
	hook := brokers.OnDeadLetter
	if t.Fault == stranded {
		hook = brokers.OnRetry
	}
	client, err := tr.Queue.open(ctx, hook(func(context.Context, deadletter.Letter) { t.stored() }))
	if err != nil {
		return err
	}
	subscriber, err := client.Subscriber(tr.Queue.Consumer)
	if err != nil {
		return err
	}
	router, err := message.NewRouter(message.RouterConfig{}, watermill.NopLogger{})
	if err != nil {
		return err
	}
	router.AddConsumerHandler("bench", tr.Queue.Topic, subscriber, handler).
		AddMiddleware(middleware.Retry(middleware.WithClassifier(retry.PermanentIf(errPermanent))))
	return errors.Join(router.Run(ctx), client.Close())
}
