package kafka_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	stock "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/kafka"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/syncbuffer"
	"github.com/mulligan/mulligan/middleware"
	"github.com/mulligan/mulligan/retry"
)

// app is the consumer "billing" of a topic of its own, of which a test may
// start several members.
type app struct {
	*cluster
	topic, group, deadLetterTopic string

	broker   brokers.BrokerConfig
	consumer brokers.ConsumerConfig
	profiles map[string]brokers.RetryConfig
	driver   brokers.Driver
	options  []brokers.Option
	log      io.Writer
	// marshaler is for the stock subscribers.
	marshaler stock.Unmarshaler

	retries, deadLetters chan deadletter.Letter
}

func newApp(t *testing.T) *app {
	t.Parallel()
	return newAppOn(newCluster(t))
}

func newAppOn(c *cluster) *app {
	topic := uniqueName()
	return &app{
		cluster: c, topic: topic, group: topic + "-billing", deadLetterTopic: topic + "-billing-dlq",
		broker: brokers.BrokerConfig{URL: c.url, Provision: true, Partitions: 1},
		consumer: brokers.ConsumerConfig{
			Topic: topic,
			Retry: brokers.RetryConfig{MaxAttempts: new(2), InitialDelay: new(50 * time.Millisecond), Jitter: new(0.0)},
		},
		driver:      kafka.Driver(),
		marshaler:   stock.DefaultMarshaler{},
		log:         c.t.Output(),
		retries:     make(chan deadletter.Letter, 100),
		deadLetters: make(chan deadletter.Letter, 100),
	}
}

func (a *app) open() *brokers.Client {
	client, err := a.tryOpen()
	require.NoError(a.t, err)
	return client
}

func (a *app) tryOpen() (*brokers.Client, error) {
	client, err := brokers.Open(a.t.Context(), brokers.Config{
		Brokers:   map[string]brokers.BrokerConfig{"main": a.broker},
		Consumers: map[string]brokers.ConsumerConfig{"billing": a.consumer},
		Profiles:  a.profiles,
	}, append(slices.Clip(a.options), a.driver,
		brokers.WithLogger(slog.New(slog.NewTextHandler(a.log, nil))),
		brokers.OnRetry(func(_ context.Context, l deadletter.Letter) { a.retries <- l }),
		brokers.OnDeadLetter(func(_ context.Context, l deadletter.Letter) { a.deadLetters <- l }),
	)...)
	if err == nil {
		a.t.Cleanup(func() { _ = client.Close() })
	}
	return client, err
}

func (a *app) publish(msgs ...*message.Message) {
	publisher, err := a.open().Publisher("main")
	require.NoError(a.t, err)
	require.NoError(a.t, publisher.Publish(a.topic, msgs...))
}

// start runs one member until the returned function is called or the test ends.
func (a *app) start(handler message.NoPublishHandlerFunc) (stop func()) {
	return a.startOn(a.open(), handler)
}

func (a *app) startOn(client *brokers.Client, handler message.NoPublishHandlerFunc) (stop func()) {
	subscriber, err := client.Subscriber("billing")
	require.NoError(a.t, err)
	router, err := message.NewRouter(message.RouterConfig{}, watermill.NopLogger{})
	require.NoError(a.t, err)
	router.AddConsumerHandler("billing", a.topic, subscriber, handler).AddMiddleware(middleware.Retry())

	ended := make(chan error, 1)
	go func() { ended <- router.Run(context.Background()) }()
	select {
	case <-router.Running():
	case err := <-ended:
		require.NoError(a.t, err)
	}
	stop = sync.OnceFunc(func() {
		require.NoError(a.t, router.Close())
		require.NoError(a.t, <-ended)
	})
	a.t.Cleanup(stop)
	return stop
}

func text(payload string) *message.Message { return message.NewMessage(payload, []byte(payload)) }

// collect returns a handler that succeeds, and the messages that it is given.
func collect() (message.NoPublishHandlerFunc, <-chan *message.Message) {
	seen := make(chan *message.Message, 100)
	return func(msg *message.Message) error {
		seen <- msg
		return nil
	}, seen
}

// calls is a handler that notes each call as PAYLOAD/ATTEMPT. It fails the first
// attempt at a payload that starts with "flaky", and every one at "poison".
type calls struct {
	mu   sync.Mutex
	made []string
}

func (c *calls) handle(msg *message.Message) error {
	payload, attempt := string(msg.Payload), retry.Attempt(msg.Context())
	c.mu.Lock()
	defer c.mu.Unlock()
	c.made = append(c.made, fmt.Sprint(payload, "/", attempt))
	if strings.HasPrefix(payload, "poison") || strings.HasPrefix(payload, "flaky") && attempt == 1 {
		return errDeclined
	}
	return nil
}

func (c *calls) list() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.made)
}

func firstAttempts(payloads ...string) (wanted []string) {
	for _, payload := range payloads {
		wanted = append(wanted, payload+"/1")
	}
	return wanted
}

func (a *app) awaitCalls(c *calls, wanted ...string) {
	a.t.Helper()
	deadline := time.Now().Add(timeLimit)
	for {
		made := c.list()
		lacking := slices.DeleteFunc(slices.Clone(wanted), func(call string) bool { return slices.Contains(made, call) })
		if len(lacking) == 0 {
			return
		}
		require.True(a.t, time.Now().Before(deadline), "%d calls were never made: %q", len(lacking), lacking)
		time.Sleep(20 * time.Millisecond)
	}
}

// awaitIdle waits until the group has committed all that there is.
func (op *operator) awaitIdle() {
	op.t.Helper()
	require.Eventually(op.t, func() bool {
		stats, err := op.client.Stats(op.t.Context(), "billing")
		return err == nil && stats.Backlog != nil && *stats.Backlog == 0 && *stats.Waiting == 0
	}, timeLimit, 100*time.Millisecond)
}

func (a *app) keepLog() *syncbuffer.Buffer {
	log := new(syncbuffer.Buffer)
	a.log = log
	a.t.Cleanup(func() { a.t.Log(log) })
	return log
}

// operator is one operator's view of an app's dead letters.
type operator struct {
	*app
	client *brokers.Client
	queue  *brokers.DeadLetterQueue
}

// operator provisions the app, if it may, and opens a client of its own.
func (a *app) operator() *operator {
	client := a.open()
	if a.broker.Provision {
		require.NoError(a.t, client.Prepare(a.t.Context()))
	}
	queue, err := client.DeadLetters("billing")
	require.NoError(a.t, err)
	return &operator{a, client, queue}
}

// bare returns records whose key is their value, with no failure record.
func bare(topic string, payloads ...string) (records []*sarama.ProducerMessage) {
	for _, payload := range payloads {
		records = append(records, &sarama.ProducerMessage{Topic: topic, Key: sarama.StringEncoder(payload), Value: sarama.StringEncoder(payload)})
	}
	return records
}

func numbered(prefix string, count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprint(prefix, i)
	}
	return names
}

func (op *operator) fill(payloads ...string) {
	op.produce(nil, bare(op.deadLetterTopic, payloads...)...)
}

func (op *operator) list() (payloads []string, coverage deadletter.Coverage) {
	coverage, err := deadletter.Walk(op.t.Context(), op.queue, deadletter.Filter{}, func(l deadletter.Letter) error {
		payloads = append(payloads, string(l.Payload))
		return nil
	})
	require.NoError(op.t, err)
	return payloads, coverage
}

func (op *operator) stats() brokers.Stats {
	stats, err := op.client.Stats(op.t.Context(), "billing")
	require.NoError(op.t, err)
	return stats
}

// assertLetters asserts that a listing and the depth agree on these letters.
func (op *operator) assertLetters(payloads ...string) {
	op.t.Helper()
	listed, coverage := op.list()
	assert.Equal(op.t, payloads, listed)
	assert.Empty(op.t, coverage.Shortfall)
	stats := op.stats()
	assert.Equal(op.t, len(payloads), *stats.DeadLetters)
	assert.Equal(op.t, len(payloads) > 0, stats.Oldest != nil)
}

// choose selects the letters with those keys or, given none, all.
func (op *operator) choose(keys ...string) (selection *deadletter.Selection) {
	var err error
	if len(keys) == 0 {
		selection, err = deadletter.SelectAll(op.t.Context(), op.queue)
	} else {
		selection, err = deadletter.Select(op.t.Context(), op.queue, deadletter.Filter{Keys: keys})
	}
	require.NoError(op.t, err)
	return selection
}

func (op *operator) purge(keys ...string) int {
	result, err := deadletter.Purge(op.t.Context(), op.choose(keys...), nil)
	require.NoError(op.t, err)
	return result.Done
}

func (op *operator) redrive(selection *deadletter.Selection) int {
	result, err := deadletter.Redrive(op.t.Context(), selection, op.queue, deadletter.RedriveOptions{Logger: slog.New(slog.DiscardHandler)})
	assert.NoError(op.t, err)
	return result.Done
}

// transactor writes to one topic in transactions.
type transactor struct {
	sarama.SyncProducer
	t     *testing.T
	topic string
}

func (c *cluster) transactor(topic string) transactor {
	cfg := plainConfig()
	cfg.Metadata.Full = true
	cfg.Producer.Idempotent, cfg.Net.MaxOpenRequests, cfg.Producer.Transaction.ID = true, 1, uniqueName()
	producer, err := sarama.NewSyncProducer(c.seeds, cfg)
	require.NoError(c.t, err)
	c.t.Cleanup(func() { _ = producer.Close() })
	return transactor{producer, c.t, topic}
}

func (x transactor) begin(payloads ...string) {
	require.NoError(x.t, x.BeginTxn())
	require.NoError(x.t, x.SendMessages(bare(x.topic, payloads...)))
}

func (x transactor) commit(payloads ...string) {
	x.begin(payloads...)
	require.NoError(x.t, x.CommitTxn())
}

func (x transactor) abort(payloads ...string) {
	x.begin(payloads...)
	require.NoError(x.t, x.AbortTxn())
}
