package subscription_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/fake"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/middleware"
)

// service runs the consumer billing on a fake.Broker, in a synctest bubble. It
// has three attempts, one second and then two seconds apart.
type service struct {
	fake.Broker
	consumer brokers.ConsumerConfig
	handle   message.NoPublishHandlerFunc
	// chain is the middleware, the outermost first. Nil means Retry alone.
	chain []message.HandlerMiddleware

	client            *brokers.Client
	started           fake.Journal[string]
	logged            fake.Journal[string]
	routing, handling sync.WaitGroup
}

type testingT interface {
	require.TestingT
	Cleanup(func())
	Context() context.Context
}

func (s *service) start(t testingT, opts ...brokers.Option) *service {
	s.Backlog, s.consumer.Topic = make(chan *fake.Delivery, 1000), "orders"
	var err error
	s.client, err = brokers.Open(t.Context(), brokers.Config{
		Brokers:   map[string]brokers.BrokerConfig{"main": {URL: "fake://guest:hunter2@host"}},
		Retry:     brokers.RetryConfig{MaxAttempts: new(3), Jitter: new(0.0)},
		Consumers: map[string]brokers.ConsumerConfig{"billing": s.consumer},
	}, append(opts, &s.Broker, brokers.WithLogger(slog.New(slog.NewTextHandler(s, nil))))...)
	require.NoError(t, err)
	sub, err := s.client.Subscriber("billing")
	require.NoError(t, err)
	msgs, err := sub.Subscribe(t.Context(), "orders")
	require.NoError(t, err)

	s.routing.Go(func() { s.route(msgs) })
	t.Cleanup(func() {
		assert.ErrorIs(t, s.client.Close(), s.FlushErr)
		s.routing.Wait()
		s.handling.Wait()
		assert.NotContains(t, s.log(), "payload of")
		assert.NotContains(t, s.log(), "hunter2")
	})
	return s
}

// route does what Watermill's router does.
func (s *service) route(msgs <-chan *message.Message) {
	handler := func(msg *message.Message) ([]*message.Message, error) {
		s.handling.Add(1)
		defer s.handling.Done()
		s.started.Add(msg.UUID)
		return nil, s.handle(msg)
	}
	if s.chain == nil {
		s.chain = []message.HandlerMiddleware{middleware.Retry()}
	}
	for _, wrap := range slices.Backward(s.chain) {
		handler = wrap(handler)
	}
	for msg := range msgs {
		s.routing.Go(func() {
			if _, err := handler(msg); err != nil {
				msg.Nack()
			}
			msg.Ack()
		})
	}
}

func (s *service) Write(line []byte) (int, error) {
	s.logged.Add(string(line))
	return len(line), nil
}

func (s *service) log() string { return strings.Join(s.logged.List(), "") }

// deliver returns when the service can do no more without time passing.
func (s *service) deliver(deliveries ...*fake.Delivery) {
	for _, d := range deliveries {
		s.Backlog <- d
	}
	synctest.Wait()
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func many(n int, prefix string, envelope driver.Envelope) []*fake.Delivery {
	deliveries := make([]*fake.Delivery, n)
	for i := range deliveries {
		deliveries[i] = &fake.Delivery{Name: fmt.Sprint(prefix, i), Received: envelope}
	}
	return deliveries
}

func succeed(*message.Message) error { return nil }
func fail(*message.Message) error    { return fake.ErrBoom }

func awaitCancellation(msg *message.Message) error { return fake.Hang(msg.Context()) }

func taking(d time.Duration) message.NoPublishHandlerFunc {
	return func(*message.Message) error {
		time.Sleep(d)
		return nil
	}
}

func assertSettled(t *testing.T, how string, deliveries ...*fake.Delivery) {
	t.Helper()
	for _, d := range deliveries {
		assert.Equal(t, []string{how}, d.Settled.List(), d.Name)
	}
}

func lastRecord(t *testing.T, d *fake.Delivery) deadletter.Record {
	t.Helper()
	offered := d.Offered.List()
	require.NotEmpty(t, offered)
	record, err := deadletter.ParseRecord(offered[len(offered)-1])
	require.NoError(t, err)
	return record
}

// waiting returns the envelope of a retry that is due after wait.
func waiting(attempts int, wait time.Duration) driver.Envelope {
	record := deadletter.Record{Version: 1, ID: "id", Topic: "orders", Consumer: "billing", Attempts: attempts, RetryAt: time.Now().Add(wait)}
	return driver.Envelope{Record: record.Encode(deadletter.MaxRecordSize)}
}
