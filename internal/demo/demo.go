// Package demo is what mulligan demo runs: a sample shop on the memory broker,
// a temporary archive with a day of history, and the console over both.
package demo

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"golang.org/x/sync/errgroup"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/memory"
	"github.com/mulligan/mulligan/internal/archive"
	"github.com/mulligan/mulligan/internal/serve"
	"github.com/mulligan/mulligan/middleware"
)

// Guide says what there is to try.
const Guide = `Things to try, under billing:
Redrive the gateway's 503s. That outage is over, so the canaries pass and the rest follow.
Redrive the unsupported currency. The canaries come back, and the redrive stops.
Edit one of those to say "EUR", and redrive it.`

const (
	topic       = "orders"
	maxAttempts = 3
	firstDelay  = 300 * time.Millisecond
)

func config() brokers.Config {
	cfg := brokers.Config{
		Brokers:   map[string]brokers.BrokerConfig{"main": {URL: "memory://"}},
		Retry:     brokers.RetryConfig{MaxAttempts: new(maxAttempts), InitialDelay: new(firstDelay)},
		Consumers: map[string]brokers.ConsumerConfig{},
	}
	for name := range handlers {
		cfg.Consumers[name] = brokers.ConsumerConfig{Topic: topic}
	}
	return cfg
}

// Run serves the demo on listener until ctx ends, which is no error, and then
// deletes its data. It calls ready when the first page can be asked for.
func Run(ctx context.Context, listener net.Listener, user string, log *slog.Logger, ready func()) (err error) {
	dir, err := os.MkdirTemp("", "mulligan-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	opts := serve.Options{Config: config(), Access: serve.Access{User: user}, Poll: 500 * time.Millisecond, Logger: log}
	if opts.Archive, err = archive.Open(ctx, "sqlite://"+filepath.Join(dir, "archive.db")); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, opts.Archive.Close()) }()
	if opts.Client, err = brokers.Open(ctx, opts.Config, memory.Driver(), brokers.WithLogger(log)); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, opts.Client.Close()) }()
	if err := writeHistory(ctx, opts.Archive, opts.Client, time.Now()); err != nil {
		return err
	}

	router, err := newRouter(opts.Client)
	if err != nil {
		return err
	}
	server, err := serve.New(opts)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return router.Run(ctx) })
	group.Go(func() error { return placeOrders(ctx, opts.Client) })
	group.Go(func() error { return server.Serve(ctx, listener) })
	select {
	case <-router.Running():
		ready()
	case <-ctx.Done():
	}
	return group.Wait()
}

func newRouter(client *brokers.Client) (*message.Router, error) {
	router, err := message.NewRouter(message.RouterConfig{}, nil)
	if err != nil {
		return nil, err
	}
	router.AddMiddleware(middleware.Retry())
	for name := range handlers {
		subscriber, err := client.Subscriber(name)
		if err != nil {
			return nil, err
		}
		router.AddConsumerHandler(name, topic, subscriber, func(msg *message.Message) error { return handle(name, msg.Payload, time.Now()) })
	}
	return router, nil
}
