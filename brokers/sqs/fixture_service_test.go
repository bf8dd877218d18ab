package sqs_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/sqs"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/syncbuffer"
	"github.com/mulligan/mulligan/middleware"
	"github.com/mulligan/mulligan/retry"
)

func (s *service) redriveAfter(receives int, target string) {
	s.set(s.queue, "RedrivePolicy", fmt.Sprintf(`{"deadLetterTargetArn":%q,"maxReceiveCount":%d}`, arn("sqs", target), receives))
}

var errDeclined = errors.New("declined")

func succeed(*message.Message) error { return nil }
func fail(*message.Message) error    { return errDeclined }

// service is the consumer "billing" of one topic, with three attempts and no delay.
type service struct {
	*cloud
	cfg               brokers.Config
	topic, queue, dlq string
	log               syncbuffer.Buffer

	mu    sync.Mutex
	calls []call
}

type call struct {
	*message.Message
	attempt int
	at      time.Time
}

func newService(t *testing.T, kind string) *service {
	t.Parallel()
	s := &service{cloud: newCloud(t), topic: "t-" + rand.Text()[:12]}
	if s.queue, s.dlq = s.topic, s.topic+"-billing-dlq"; strings.HasPrefix(kind, "sns") {
		s.queue += "-billing"
	}
	if strings.Contains(kind, "fifo") {
		s.queue, s.dlq = s.queue+".fifo", s.dlq+".fifo"
	}
	s.cfg = brokers.Config{
		Brokers:   map[string]brokers.BrokerConfig{"main": {URL: s.url(kind), Provision: true}},
		Retry:     brokers.RetryConfig{MaxAttempts: new(3), InitialDelay: new(time.Duration(0)), Jitter: new(0.0)},
		Consumers: map[string]brokers.ConsumerConfig{"billing": {Topic: s.topic}},
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(s.log.String())
		}
	})
	return s
}

func (s *service) configure(consumer brokers.ConsumerConfig) {
	consumer.Topic = s.topic
	s.cfg.Consumers["billing"] = consumer
}

func (s *service) forbidProvisioning() {
	s.cfg.Brokers["main"] = brokers.BrokerConfig{URL: s.cfg.Brokers["main"].URL}
}

func (s *service) open() *brokers.Client {
	client, err := brokers.Open(s.Context(), s.cfg, s.driver(), brokers.WithLogger(slog.New(slog.NewTextHandler(&s.log, nil))))
	require.NoError(s, err)
	s.Cleanup(func() { assert.NoError(s, client.Close()) })
	return client
}

func (s *service) provision() { require.NoError(s, s.open().Prepare(s.Context())) }

func (s *service) start(handler message.NoPublishHandlerFunc) *brokers.Client {
	return s.startConsumer("billing", handler)
}

func (s *service) startConsumer(name string, handler message.NoPublishHandlerFunc) *brokers.Client {
	client := s.open()
	subscriber, err := client.Subscriber(name)
	require.NoError(s, err)
	msgs, err := subscriber.Subscribe(context.Background(), s.cfg.Consumers[name].Topic)
	require.NoError(s, err)
	handle := middleware.Retry()(func(msg *message.Message) ([]*message.Message, error) {
		s.mu.Lock()
		s.calls = append(s.calls, call{msg.Copy(), retry.Attempt(msg.Context()), time.Now()})
		s.mu.Unlock()
		return nil, handler(msg)
	})
	var handlers sync.WaitGroup
	handlers.Go(func() {
		for msg := range msgs {
			handlers.Go(func() {
				_, err := handle(msg)
				assert.NoError(s, err)
				msg.Ack()
			})
		}
	})
	s.Cleanup(func() {
		assert.NoError(s, client.Close())
		handlers.Wait()
	})
	return client
}

func (s *service) tryPublish(msgs ...*message.Message) error {
	publisher, err := s.open().Publisher("main")
	require.NoError(s, err)
	return publisher.Publish(s.topic, msgs...)
}

func (s *service) publish(msgs ...*message.Message) { require.NoError(s, s.tryPublish(msgs...)) }

func keyed(key, id string) *message.Message {
	msg := message.NewMessage(id, []byte("order "+id))
	brokers.SetKey(msg, key)
	return msg
}

func order(id string) *message.Message { return keyed("", id) }

func (s *service) logged(part string) bool { return strings.Contains(s.log.String(), part) }

func (s *service) awaitLog(part string) {
	s.Helper()
	eventually(s.T, "the log to say "+part, func() bool { return s.logged(part) })
}

func (s *service) called() []call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.calls)
}

func (s *service) awaitCalls(n int) []call {
	s.Helper()
	eventually(s.T, "the handler's calls", func() bool { return len(s.called()) >= n })
	return s.called()
}

func (s *service) attempts() (numbers []int) {
	for _, c := range s.called() {
		numbers = append(numbers, c.attempt)
	}
	return numbers
}

func (s *service) calledIDs() (ids []string) {
	for _, c := range s.called() {
		ids = append(ids, c.UUID)
	}
	return ids
}

func (s *service) recordOf(letter types.Message) deadletter.Record {
	s.Helper()
	record, err := deadletter.ParseRecord([]byte(aws.ToString(letter.MessageAttributes[deadletter.RecordHeader].StringValue)))
	require.NoError(s, err)
	return record
}

// eventually asks on the test's own goroutine, so that done may require.
func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(100 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "waited a minute for %s", what)
	}
}

func (s *service) consume(consumer brokers.ConsumerConfig) { s.cfg.Consumers["billing"] = consumer }

func (s *service) publishTo(topic string, msgs ...*message.Message) error {
	publisher, err := s.open().Publisher("main")
	require.NoError(s, err)
	return publisher.Publish(topic, msgs...)
}

func (s *service) creations() int {
	return s.front.Calls()["CreateQueue"] + s.front.Calls()["CreateTopic"]
}

// failsOnce is a handler that gives up on its first three calls, which make one dead letter.
func (s *service) failsOnce(*message.Message) error {
	if len(s.called()) <= 3 {
		return errDeclined
	}
	return nil
}

func orders(key string, n int) (msgs []*message.Message, ids []string) {
	for i := range n {
		ids = append(ids, strconv.Itoa(i))
		msgs = append(msgs, keyed(key, ids[i]))
	}
	return msgs, ids
}

// broker is the driver alone, with no routes.
func (s *service) broker(url string) driver.Broker {
	b, err := sqs.Driver().Open(driver.Settings{URL: url, Logger: slog.New(slog.NewTextHandler(&s.log, nil))})
	require.NoError(s, err)
	s.Cleanup(func() { assert.NoError(s, b.Close()) })
	return b
}

// adopt makes the queues as someone else would have.
func (s *service) adopt(maxReceives int) {
	s.createQueue(s.dlq, nil)
	s.createQueue(s.queue, map[string]string{
		"RedrivePolicy": fmt.Sprintf(`{"deadLetterTargetArn":%q,"maxReceiveCount":"%d"}`, arn("sqs", s.dlq), maxReceives),
	})
}
