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
const Guide = `An incident to handle, under invoices: release v1.8.2 fails one order in twenty.
See the cause and the version under Waiting, and then pause. The demo takes that as its cue to roll back.
Resume, retry the waiting ones now, and recover what had died under Groups.

More to try, under billing:
Recover its groups. The gateway's outage is over, so those letters go back and the others stay.
Edit a letter with the unsupported currency to say "EUR", and redrive it.`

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
	cfg.Consumers[invoices] = brokers.ConsumerConfig{Topic: topic, Retry: brokers.RetryConfig{Delays: invoiceDelays}}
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
	broker := memory.Driver()
	if opts.Client, err = brokers.Open(ctx, opts.Config, broker, brokers.WithLogger(log)); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, opts.Client.Close()) }()
	if err := writeHistory(ctx, opts.Archive, opts.Client, time.Now()); err != nil {
		return err
	}

	router, err := newRouter(opts.Client, handlers)
	if err != nil {
		return err
	}
	server, err := serve.New(opts)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return router.Run(ctx) })
	group.Go(func() error { return deployInvoices(ctx, broker, log) })
	group.Go(func() error { return placeOrders(ctx, opts.Client) })
	group.Go(func() error { return server.Serve(ctx, listener) })
	select {
	case <-router.Running():
		ready()
	case <-ctx.Done():
	}
	return group.Wait()
}

func newRouter(client *brokers.Client, handlers map[string]handler) (*message.Router, error) {
	router, err := message.NewRouter(message.RouterConfig{}, nil)
	if err != nil {
		return nil, err
	}
	router.AddMiddleware(middleware.Retry())
	for name, h := range handlers {
		subscriber, err := client.Subscriber(name)
		if err != nil {
			return nil, err
		}
		router.AddConsumerHandler(name, topic, subscriber, func(msg *message.Message) error { return h.handle(msg.Payload, time.Now()) })
	}
	return router, nil
}
