// Command platform runs two services that extend one base config. They would be two
// programs; they share one here so that they can share the memory broker. It places
// four orders, and ends when both services have dealt with them.
//
//	go run ./examples/platform
//	go run ./cmd/mulligan config --config examples/platform/shop/mulligan.yaml --base platform=examples/platform/base
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/signal"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/kafka"
	"github.com/mulligan/mulligan/brokers/memory"
	"github.com/mulligan/mulligan/brokers/rabbitmq"
	"github.com/mulligan/mulligan/brokers/sqs"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/examples/platform/base"
	"github.com/mulligan/mulligan/examples/platform/shop"
	"github.com/mulligan/mulligan/examples/platform/warehouse"
	"github.com/mulligan/mulligan/middleware"
)

type service struct {
	config  []byte
	handler func(say func(format string, args ...any)) message.NoPublishHandlerFunc
}

var (
	services = []service{{shop.Config, shop.Handler}, {warehouse.Config, warehouse.Handler}}
	items    = []string{"teapot", "piano", "unicorn", "lamp"}
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, func(line string) { fmt.Println(line) })
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// run shows a line for each order that a service has dealt with.
func run(ctx context.Context, show func(line string)) (err error) {
	router, err := message.NewRouter(message.RouterConfig{}, nil)
	if err != nil {
		return err
	}
	router.AddMiddleware(middleware.Retry())
	lines := make(chan string, 100)
	drivers := []brokers.Option{memory.Driver(), kafka.Driver(), rabbitmq.Driver(), sqs.Driver()}
	var client *brokers.Client
	for _, s := range services {
		if client, err = s.addTo(ctx, router, drivers, lines); err != nil {
			return err
		}
		defer func(client *brokers.Client) { err = errors.Join(err, client.Close()) }(client)
	}
	if err := placeOrders(client); err != nil {
		return err
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		defer stop()
		for range len(services) * len(items) {
			select {
			case line := <-lines:
				show(line)
			case <-ctx.Done():
			}
		}
	}()
	return router.Run(ctx)
}

// addTo does what each service's own main would.
func (s service) addTo(ctx context.Context, router *message.Router, drivers []brokers.Option, lines chan<- string) (*brokers.Client, error) {
	cfg, err := base.Parse("mulligan.yaml", s.config)
	if err != nil {
		return nil, err
	}
	say := func(format string, args ...any) { lines <- cfg.Service + ": " + fmt.Sprintf(format, args...) }
	client, err := brokers.Open(ctx, cfg, append(drivers,
		brokers.WithLogger(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))),
		brokers.OnDeadLetter(func(_ context.Context, letter deadletter.Letter) {
			say("gave up on %s at attempt %d: %s", letter.Payload, letter.Attempts, letter.Error)
		}))...)
	if err != nil {
		return nil, err
	}
	subscriber, err := client.Subscriber("orders")
	// Every queue must exist before the first order is routed to it.
	if err := errors.Join(err, client.Prepare(ctx)); err != nil {
		return nil, errors.Join(err, client.Close())
	}
	router.AddConsumerHandler(cfg.Service, "placed", subscriber, s.handler(say))
	return client, nil
}

func placeOrders(client *brokers.Client) error {
	publisher, err := client.Publisher("main")
	if err != nil {
		return err
	}
	var orders []*message.Message
	for _, item := range items {
		orders = append(orders, message.NewMessage(watermill.NewUUID(), []byte(item)))
	}
	return publisher.Publish("placed", orders...)
}
