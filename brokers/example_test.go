package brokers_test

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/memory"
	"github.com/mulligan/mulligan/deadletter"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func ExampleOpen() {
	cfg, err := brokers.ParseConfig("mulligan.yaml", []byte(`
brokers:
  main: {url: "memory://"}
consumers:
  billing:
    topic: orders
    retry: {max_attempts: 2, initial_delay: 10ms}
`))
	check(err)

	letters := make(chan deadletter.Letter, 1)
	client, err := brokers.Open(context.Background(), cfg, memory.Driver(),
		brokers.WithLogger(slog.New(slog.DiscardHandler)),
		brokers.OnDeadLetter(func(_ context.Context, letter deadletter.Letter) { letters <- letter }))
	check(err)
	defer client.Close()

	pub, err := client.Publisher("main")
	check(err)
	order := message.NewMessage("", []byte("two coffees"))
	brokers.SetKey(order, "customer-17")
	check(pub.Publish("orders", order))

	sub, err := client.Subscriber("billing")
	check(err)
	msgs, err := sub.Subscribe(context.Background(), "orders")
	check(err)
	(<-msgs).Nack()
	(<-msgs).Nack()

	letter := <-letters
	fmt.Printf("%s for %s: %s after %d attempts\n", letter.Payload, letter.Key, letter.Reason, letter.Attempts)
	// Output: two coffees for customer-17: exhausted after 2 attempts
}

func ExampleParseConfig() {
	_, err := brokers.ParseConfig("mulligan.yaml", []byte(`brokers:
  main:
    url: ${BROKER_URL:-memory://}
consumers:
  billing:
    topic: orders
    max_attempt: 3
`))
	fmt.Println(err)
	// Output: mulligan.yaml:7: consumers.billing: unknown key "max_attempt" (did you mean retry.max_attempts?)
}

func ExampleClient_Pause() {
	ctx := context.Background()
	client := exampleClient(ctx)
	defer client.Close()

	pause, err := client.Pause(ctx, "billing", 30*time.Minute, "ana", "rolling back v1.8.2")
	check(err)
	err = client.Resume(ctx, "billing")
	check(err)

	waiting, err := client.Waiting("billing")
	check(err)
	groups, coverage, err := deadletter.Groups(ctx, waiting, deadletter.Filter{})
	check(err)
	err = waiting.RetryNow(ctx, deadletter.Filter{Builds: []string{"v1.8.2"}})
	check(err)
	fmt.Println(pause.Until.Sub(pause.Since), len(groups), coverage.Size)
	// Output: 30m0s 0 0
}
