package brokertest

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
)

const (
	brokerName = "main"
	// billing is the consumer that every scenario has.
	billing = "billing"
	// secret is in the payloads that the suite makes, and so must be in no log.
	secret = "card-4242"
	// lease outlasts any stall of a busy machine, and is well within waitLimit.
	lease = 10 * time.Second
)

// scenario is what one test works with: a topic of its own, a config that the test may
// edit between one service and the next, and a journal of what has happened.
// It stands in for the test's *testing.T.
type scenario struct {
	*testing.T
	*journal
	target  Target
	fixture Fixture

	topic string
	// consumer is the config of billing, and of each name in consumers.
	consumer  brokers.ConsumerConfig
	consumers []string
	// shared is the config but for its brokers and consumers.
	shared brokers.Config

	producer message.Publisher
	// reading holds the consumers whose dead-letter queues are being read.
	reading map[string]bool
}

// newScenario starts from three attempts, 100 ms apart, on a provisioned broker.
func newScenario(t *testing.T, target Target) *scenario {
	s := &scenario{
		T: t, journal: newJournal(), target: target, fixture: target.Setup(t),
		topic: target.uniqueName(), consumers: []string{billing}, reading: map[string]bool{},
	}
	if s.fixture.DropCopies == nil {
		s.fixture.DropCopies = func() {}
	}
	s.fixture.Broker.Provision = true
	s.consumer.Lease = lease
	s.consumer.Retry.Multiplier, s.consumer.Retry.Jitter = new(1.0), new(0.0)
	s.setPolicy(3, 100*time.Millisecond)
	t.Cleanup(s.checkLog)
	return s
}

// uniqueName is short, because SQS allows 80 characters for all that is made from it.
func (t Target) uniqueName() string {
	return cmp.Or(t.Prefix, "bt-") + strings.ToLower(rand.Text()[:10])
}

// setPolicy sets the limit and a constant delay, for the services that start after it.
func (s *scenario) setPolicy(attempts int, delay time.Duration) {
	s.consumer.Retry.MaxAttempts = &attempts
	s.consumer.Retry.InitialDelay, s.consumer.Retry.MaxDelay = &delay, &delay
}

func (s *scenario) deadLetterQueue(consumer string) string { return s.topic + "-" + consumer + "-dlq" }

func (s *scenario) config() brokers.Config {
	cfg := s.shared
	cfg.Brokers = map[string]brokers.BrokerConfig{brokerName: s.fixture.Broker}
	cfg.Consumers = map[string]brokers.ConsumerConfig{}
	s.consumer.Topic = s.topic
	for _, name := range s.consumers {
		cfg.Consumers[name] = s.consumer
	}
	return cfg
}

// tryOpen returns a client that logs to the journal and closes with the test.
func (s *scenario) tryOpen(cfg brokers.Config, opts ...brokers.Option) (*brokers.Client, error) {
	logger := slog.New(slog.NewTextHandler(s.journal, &slog.HandlerOptions{Level: slog.LevelDebug}))
	client, err := brokers.Open(s.Context(), cfg, append(opts, s.fixture.Driver, brokers.WithLogger(logger))...)
	if err == nil {
		s.Cleanup(func() { assert.NoError(s, client.Close()) })
	}
	return client, err
}

func (s *scenario) open(cfg brokers.Config, opts ...brokers.Option) *brokers.Client {
	s.Helper()
	client, err := s.tryOpen(cfg, opts...)
	require.NoError(s, err)
	return client
}

// provision creates what is missing through a client of its own, as an operator would.
func (s *scenario) provision() {
	s.Helper()
	cfg, broker := s.config(), s.fixture.Broker
	broker.Provision = true
	cfg.Brokers[brokerName] = broker
	client := s.open(cfg)
	require.NoError(s, client.Prepare(s.Context()))
	require.NoError(s, client.Close())
}

// publisher belongs to no service, and so outlives them.
func (s *scenario) publisher() message.Publisher {
	s.Helper()
	if s.producer == nil {
		var err error
		s.producer, err = s.open(s.config()).Publisher(brokerName)
		require.NoError(s, err)
	}
	return s.producer
}

func (s *scenario) publish(msgs ...*message.Message) {
	s.Helper()
	require.NoError(s, s.publisher().Publish(s.topic, msgs...))
}

// order returns a message whose UUID is id, by which the journal knows it.
func order(id string) *message.Message {
	return message.NewMessage(id, []byte("order "+id+", "+secret))
}

// orders returns the messages prefix1 to prefixN.
func orders(prefix string, n int) message.Messages {
	return mapSlice(upTo(n), func(i int) *message.Message { return order(fmt.Sprint(prefix, i)) })
}

func keyed(key, id string) *message.Message {
	msg := order(id)
	brokers.SetKey(msg, key)
	return msg
}

// ordersWithOwnKeys returns n that need not wait for one another, even in a FIFO queue.
func ordersWithOwnKeys(n int) message.Messages {
	return mapSlice(upTo(n), func(i int) *message.Message { return keyed(fmt.Sprint(i), fmt.Sprint(i)) })
}

// skipWithout skips a test that the fixture has no function for.
func (s *scenario) skipWithout(function string, present bool) {
	s.Helper()
	if !present {
		require.True(s, s.target.Volatile, "Fixture.%s is nil, which only a Volatile target may leave it", function)
		s.Skipf("a broker inside the process has no %s", function)
	}
}

// checkLog runs last in every test. It checks that the log has no secret, and shows the journal of a test that failed.
func (s *scenario) checkLog() {
	assert.False(s, s.logged(secret), "the log holds a payload")
	if address, err := url.Parse(s.fixture.Broker.URL); err == nil {
		if password, ok := address.User.Password(); ok {
			assert.False(s, s.logged(":"+password+"@"), "the log holds the broker's password")
		}
	}
	if s.Failed() {
		s.Logf("the journal of topic %s:\n%s", s.topic, s.transcript())
	}
}
