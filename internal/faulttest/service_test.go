package faulttest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/kafka"
	"github.com/mulligan/mulligan/brokers/rabbitmq"
	"github.com/mulligan/mulligan/brokers/sqs"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/testbrokers/awsfront"
	"github.com/mulligan/mulligan/middleware"
	"github.com/mulligan/mulligan/retry"
)

// serviceVariable holds a service as JSON, and makes the test binary a worker.
const serviceVariable = "MULLIGAN_FAULTTEST_SERVICE"

const (
	lease      = 4 * time.Second
	firstDelay = 400 * time.Millisecond
)

// mostRunsAtOnce is low because a run, unlike most tests, keeps several processes busy.
const mostRunsAtOnce = 8

var delays = []time.Duration{firstDelay, 2 * firstDelay}

func TestMain(m *testing.M) {
	awsfront.SetEnv()
	spec, isWorker := os.LookupEnv(serviceVariable)
	if !isWorker {
		// A Kafka that is killed this often never repays the optimising compiler.
		if err := os.Setenv("JAVA_TOOL_OPTIONS", os.Getenv("JAVA_TOOL_OPTIONS")+" -XX:TieredStopAtLevel=1"); err != nil {
			panic(err)
		}
		limitParallel()
		os.Exit(m.Run())
	}
	go func() {
		// Standard input ends with the test, so no worker is left behind.
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	var s service
	err := json.Unmarshal([]byte(spec), &s)
	if err == nil {
		err = s.work()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// limitParallel lowers -parallel to mostRunsAtOnce.
func limitParallel() {
	flag.Parse()
	parallel := flag.Lookup("test.parallel").Value
	if parallel.(flag.Getter).Get().(int) <= mostRunsAtOnce {
		return
	}
	if err := parallel.Set(strconv.Itoa(mostRunsAtOnce)); err != nil {
		panic(err)
	}
}

// A service is what a user would run, as one process needs to know it.
type service struct {
	Name, Dir string
	// URL leads through Proxy, if there is one.
	URL, Proxy string
	// OldURL, if set, is the broker that the consumers drain.
	OldURL    string
	Topic     string
	Orderings map[string]brokers.Ordering
	// FirstDelay, if set, takes the place of firstDelay.
	FirstDelay time.Duration
	// Consumer has the settings that all the consumers share.
	Consumer  brokers.ConsumerConfig
	AcksFirst bool
	// Pace, if set, is how long every call takes.
	Pace time.Duration
	// Database, if set, is the URL of the counter that every call increments.
	Database string
	// NeverAcks keeps a call that has succeeded from returning.
	NeverAcks bool
}

func (s service) open(ctx context.Context, log io.Writer, opts ...brokers.Option) (*brokers.Client, error) {
	cfg := brokers.Config{
		Brokers:   map[string]brokers.BrokerConfig{"main": {URL: s.URL, Provision: true}},
		Retry:     brokers.RetryConfig{MaxAttempts: new(len(delays) + 1), InitialDelay: new(cmp.Or(s.FirstDelay, firstDelay)), Multiplier: new(2.0), Jitter: new(0.0)},
		Consumers: map[string]brokers.ConsumerConfig{},
	}
	if s.OldURL != "" {
		cfg.Brokers["old"], s.Consumer.DrainFrom = brokers.BrokerConfig{URL: s.OldURL}, "old"
	}
	for name, ordering := range s.Orderings {
		consumer := s.Consumer
		consumer.Topic, consumer.Ordering = s.Topic, ordering
		cfg.Consumers[name] = consumer
	}
	kafkaDriver := kafka.Driver()
	if s.Proxy != "" && strings.HasPrefix(s.URL, "kafka:") {
		kafkaDriver = kafka.Driver(kafka.WithConfig(func(c *sarama.Config) { c.Net.Proxy.Enable, c.Net.Proxy.Dialer = true, fixedDialer(s.Proxy) }))
	}
	for _, d := range []brokers.Driver{kafkaDriver, rabbitmq.Driver(), sqs.Driver()} {
		if s.AcksFirst {
			d = ackFirstDriver{d}
		}
		opts = append(opts, d)
	}
	return brokers.Open(ctx, cfg, append(opts, brokers.WithLogger(slog.New(slog.NewTextHandler(log, nil))))...)
}

// A fixedDialer dials one address whatever it is asked for. A Kafka client would
// otherwise leave its proxy for the address that the broker advertises.
type fixedDialer string

func (d fixedDialer) Dial(network, _ string) (net.Conn, error) { return net.Dial(network, string(d)) }

// work consumes until SIGTERM. It closes standard output once it has subscribed.
func (s service) work() (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	entries, err := openEntryFile(s.Dir, s.Name)
	if err != nil {
		return err
	}
	defer entries.Close()
	client, err := s.open(ctx, os.Stderr, brokers.OnRetry(func(_ context.Context, l deadletter.Letter) {
		entries.note(entry{event: scheduled, id: mustParseTask(l.Payload).ID, consumer: l.Consumer, attempt: l.Attempts})
	}))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, client.Close()) }()

	var count *counter
	if s.Database != "" {
		if count, err = openCounter(ctx, s.Database); err != nil {
			return err
		}
		defer count.db.Close()
	}

	router, err := message.NewRouter(message.RouterConfig{}, watermill.NopLogger{})
	if err != nil {
		return err
	}
	router.AddMiddleware(middleware.Retry())
	for name := range s.Orderings {
		subscriber, err := client.Subscriber(name)
		if err != nil {
			return err
		}
		router.AddConsumerHandler(name, s.Topic, subscriber, s.handler(entries, count, name))
	}
	go func() {
		<-router.Running()
		_ = os.Stdout.Close()
	}()
	return router.Run(ctx)
}

// A task is a message's payload.
type task struct {
	ID        int
	Behaviour behaviour
	Work      time.Duration
}

func mustParseTask(payload []byte) (t task) {
	if err := json.Unmarshal(payload, &t); err != nil {
		panic(fmt.Errorf("the payload %q was never published: %w", payload, err))
	}
	return t
}

var errDeclined = errors.New("declined")

// outcome is what an attempt at t returns.
func (t task) outcome(attempt int) error {
	switch {
	case t.Behaviour == permanent:
		return retry.Permanent(errDeclined)
	case t.Behaviour == poison, t.Behaviour == flaky && attempt <= len(delays):
		return errDeclined
	default:
		return nil
	}
}

// handler takes nil for no counter.
func (s service) handler(entries entryFile, count *counter, consumer string) message.NoPublishHandlerFunc {
	return func(msg *message.Message) error {
		ctx, t := msg.Context(), mustParseTask(msg.Payload)
		attempt := retry.Attempt(ctx)
		note := func(what event) { entries.note(entry{event: what, id: t.ID, consumer: consumer, attempt: attempt}) }

		if retry.InfoFrom(ctx).Redrives > 0 {
			note(deadLettered) // and its cause has been fixed since
			return nil
		}
		note(began)
		if t.Behaviour == hanging && attempt == 1 {
			<-ctx.Done()
			note(failed)
			select {}
		}
		select {
		case <-time.After(cmp.Or(s.Pace, t.Work)):
		case <-ctx.Done():
			note(interrupted)
			return ctx.Err()
		}
		outcome := t.outcome(attempt)
		if count != nil {
			called, err := count.increment(msg, subject{consumer, t.ID}, outcome)
			switch {
			case err != nil && ctx.Err() != nil:
				note(interrupted)
				return ctx.Err()
			case err != nil:
				fmt.Fprintln(os.Stderr, "nothing breaks the database, and yet:", err)
				os.Exit(1)
			case !called:
				note(skipped)
			}
		}
		if outcome != nil {
			note(failed)
			return outcome
		}
		note(handled)
		if s.NeverAcks {
			select {}
		}
		return nil
	}
}
