package main

import (
	"context"
	"crypto/rand"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/kafka"
	"github.com/mulligan/mulligan/brokers/memory"
	"github.com/mulligan/mulligan/brokers/rabbitmq"
	"github.com/mulligan/mulligan/brokers/sqs"
	"github.com/mulligan/mulligan/internal/testbrokers"
	"github.com/mulligan/mulligan/internal/testbrokers/awsfront"
	"github.com/mulligan/mulligan/middleware"
)

func TestMain(m *testing.M) {
	awsfront.SetEnv()
	// sarama's metrics start one ticker for the life of the process.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick"))
}

var urls = map[string]func(testing.TB) string{
	"memory":   func(testing.TB) string { return "memory://" },
	"kafka":    testbrokers.Kafka,
	"rabbitmq": testbrokers.RabbitMQ,
	"sqs":      func(t testing.TB) string { return "sqs://us-east-1?endpoint=" + awsfront.New(t).URL },
	"sns":      func(t testing.TB) string { return "sns://us-east-1?endpoint=" + awsfront.New(t).URL },
	"sns-fifo": func(t testing.TB) string { return "sns://us-east-1?fifo=true&endpoint=" + awsfront.New(t).URL },
}

// on runs test on each of the named brokers, in parallel.
func on(t *testing.T, names string, test func(t *testing.T, url string)) {
	t.Parallel()
	for name := range strings.FieldsSeq(names) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, urls[name](t))
		})
	}
}

func unique(name string) string { return name + rand.Text()[:8] }

func configOf(url string, consumers map[string]brokers.ConsumerConfig) brokers.Config {
	return brokers.Config{
		Brokers:   map[string]brokers.BrokerConfig{"main": {URL: url, Provision: true, Partitions: 2}},
		Retry:     brokers.RetryConfig{InitialDelay: new(300 * time.Millisecond)},
		Consumers: consumers,
	}
}

// open returns a client, its publisher, and a router that has yet to be started.
func open(t *testing.T, cfg brokers.Config, opts ...brokers.Option) (*brokers.Client, message.Publisher, *message.Router) {
	t.Helper()
	opts = append(opts, kafka.Driver(), rabbitmq.Driver(), sqs.Driver(), memory.Driver(), brokers.WithLogger(slog.New(slog.DiscardHandler)))
	client, err := brokers.Open(t.Context(), cfg, opts...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, client.Close()) })
	pub, err := client.Publisher("main")
	require.NoError(t, err)
	router, err := message.NewRouter(message.RouterConfig{}, nil)
	require.NoError(t, err)
	router.AddMiddleware(middleware.Retry())
	return client, pub, router
}

// start runs a router or a forwarder until stop is called, or the test ends.
func start(t *testing.T, r interface {
	Run(context.Context) error
	Running() chan struct{}
}) (stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		assert.NoError(t, r.Run(ctx))
	}()
	stop = func() {
		cancel()
		<-ended
	}
	t.Cleanup(stop)
	select {
	case <-r.Running():
	case <-ended:
		t.FailNow()
	}
	return stop
}

func next[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(deadline):
		t.Fatalf("nothing happened for %v", deadline)
	}
	return value
}

func TestEveryBrokerTellsTheSameStory(t *testing.T) {
	on(t, "memory kafka rabbitmq sns sns-fifo", func(t *testing.T, url string) {
		text := strings.NewReplacer("${BROKER_URL:-memory://}", url, ".bank", unique(".bank")).Replace(string(config))
		cfg, err := brokers.ParseConfig("mulligan.yaml", []byte(text))
		require.NoError(t, err)
		require.Equal(t, url, cfg.Brokers["main"].URL)

		var out strings.Builder
		require.NoError(t, run(t.Context(), cfg, &out))
		assert.Contains(t, out.String(), "statements: AccountOpened waits: the statement service is busy")
		assert.Contains(t, out.String(), "statements: dead letter at attempt 1: unmarshal MoneyDeposited: ")
		assert.NotContains(t, out.String(), welcomeHandler, "it has failed for another handler's event")
		assert.Regexp(t, `\n\n  1 opened\n  2 deposited \d0\n  3 deposited \d0\n  4 deposited \d0\n\nWelcome letters: 1\n`, out.String())
		for _, amount := range []string{"10", "20", "30"} { // a standard queue may reorder the commands
			assert.Contains(t, out.String(), "deposited "+amount)
		}
	})
}
