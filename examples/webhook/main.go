// Command webhook posts three events to a server of its own on loopback. One is
// accepted, one is throttled first, and one runs out of attempts. The server is
// then fixed, and the dead letter is redriven.
//
// It runs in memory, or on the broker that BROKER_URL names:
//
//	go run ./examples/webhook
//	BROKER_URL=kafka://localhost:9092 go run ./examples/webhook
package main

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"io"
	"log"
	"log/slog"
	"net/http/httptest"
	"os"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"golang.org/x/sync/errgroup"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/kafka"
	"github.com/mulligan/mulligan/brokers/memory"
	"github.com/mulligan/mulligan/brokers/rabbitmq"
	"github.com/mulligan/mulligan/brokers/sqs"
	"github.com/mulligan/mulligan/middleware"
)

//go:embed mulligan.yaml
var config []byte

func main() {
	cfg, err := brokers.ParseConfig("mulligan.yaml", config)
	if err == nil {
		err = run(context.Background(), cfg, os.Stdout)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, cfg brokers.Config, out io.Writer) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 90*time.Second)
	defer cancel()

	s := &story{log: log.New(out, "", 0), topic: cfg.Consumers["sender"].Topic, endings: make(chan string, 64)}
	s.customer = &customer{run: rand.Text(), accepted: s.accepted}
	server := httptest.NewServer(s.customer)
	defer server.Close()

	client, err := brokers.Open(ctx, cfg,
		kafka.Driver(), rabbitmq.Driver(), sqs.Driver(), memory.Driver(),
		brokers.OnRetry(s.failed), brokers.OnDeadLetter(s.failed),
		brokers.WithLogger(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))),
	)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, client.Close()) }()

	sub, err := client.Subscriber("sender")
	if err != nil {
		return err
	}
	router, err := message.NewRouter(message.RouterConfig{}, nil)
	if err != nil {
		return err
	}
	router.AddConsumerHandler("sender", s.topic, sub, newSender(server.URL).send).AddMiddleware(middleware.Retry())

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return router.Run(ctx) })
	group.Go(func() error {
		select {
		case <-router.Running():
			return errors.Join(s.tell(ctx, client), router.Close())
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	return group.Wait()
}
