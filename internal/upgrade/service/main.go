// Command service is a consumer, billing, written as the released manual says.
// The upgrade test builds this one file against the released library and
// against today's, so it may import nothing that the release lacks.
//
// It publishes each line of its standard input, prints what becomes of each
// message as JSON, and stops when its input ends.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/kafka"
	"github.com/mulligan/mulligan/brokers/rabbitmq"
	"github.com/mulligan/mulligan/brokers/sqs"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/middleware"
	"github.com/mulligan/mulligan/retry"
)

var (
	config = flag.String("config", "", "the config file")
	fixed  = flag.Bool("fixed", false, "fail only the hopeless messages")
)

func main() {
	flag.Parse()
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) (err error) {
	cfg, err := brokers.LoadConfig(*config)
	if err != nil {
		return err
	}
	client, err := brokers.Open(ctx, cfg, kafka.Driver(), rabbitmq.Driver(), sqs.Driver(),
		brokers.OnRetry(reportAs("retry")), brokers.OnDeadLetter(reportAs("dead")))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, client.Close()) }()
	publisher, err := client.Publisher("main")
	if err != nil {
		return err
	}
	subscriber, err := client.Subscriber("billing")
	if err != nil {
		return err
	}
	router, err := message.NewRouter(message.RouterConfig{}, nil)
	if err != nil {
		return err
	}
	topic := cfg.Consumers["billing"].Topic
	router.AddConsumerHandler("billing", topic, subscriber, handle).AddMiddleware(middleware.Retry())

	ended := make(chan error, 1)
	go func() { ended <- router.Run(ctx) }()
	select {
	case <-router.Running():
	case err := <-ended:
		return err
	}
	return errors.Join(publishInput(publisher, topic), router.Close(), <-ended)
}

func publishInput(publisher message.Publisher, topic string) error {
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		payload := lines.Text()
		msg := message.NewMessage("uuid-"+payload, []byte(payload))
		msg.Metadata.Set("tenant", "tenant-"+payload)
		brokers.SetKey(msg, "key-"+payload)
		if err := publisher.Publish(topic, msg); err != nil {
			return err
		}
	}
	return lines.Err()
}

// failedOnce holds the payloads of the kind "once" that have had their failure.
var failedOnce sync.Map

func handle(msg *message.Message) error {
	payload, attempt := string(msg.Payload), retry.Attempt(msg.Context())
	if err := failure(payload, attempt); err != nil {
		return err
	}
	report(event{Outcome: "handled", Payload: payload, Attempt: attempt, At: time.Now(), UUID: msg.UUID, Key: brokers.Key(msg), Tenant: msg.Metadata.Get("tenant")})
	return nil
}

// failure goes by the payload's first word.
func failure(payload string, attempt int) error {
	kind, _, _ := strings.Cut(payload, "-")
	switch {
	case kind == "hopeless":
		return retry.Permanent(errors.New("no such customer"))
	case *fixed:
		return nil
	case kind == "flaky" && attempt == 1:
		return retry.After(errors.New("gateway answered 503"), time.Millisecond)
	case kind == "flaky":
		return retry.After(errors.New("gateway answered 503"), 6*time.Second)
	case kind == "throttled":
		return errors.New("gateway answered 429")
	case kind == "once":
		if _, failed := failedOnce.LoadOrStore(payload, true); failed {
			return nil
		}
		return retry.Permanent(errors.New("stock is locked"))
	default:
		return retry.Permanent(fmt.Errorf("charge card %d: declined", len(payload)))
	}
}

type event struct {
	Outcome, Payload  string
	Attempt           int
	UUID, Key, Tenant string
	// At is when the message was handled, or when its retry is due.
	At time.Time
}

func reportAs(outcome string) brokers.Hook {
	return func(_ context.Context, letter deadletter.Letter) {
		report(event{Outcome: outcome, Payload: string(letter.Payload), Attempt: letter.Attempts, At: letter.RetryAt})
	}
}

func report(e event) {
	if err := json.NewEncoder(os.Stdout).Encode(e); err != nil {
		log.Fatal(err)
	}
}
