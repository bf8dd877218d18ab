package rabbitmq_test

import (
	"flag"
	"net/http"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/rabbitmq"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/retry"
)

func TestEachExchangeModeRetriesAndDeadLetters(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		exchange *string
		queue    string
		origin   [2]string
	}{
		"fanout": {nil, queue, [2]string{topic, ""}},
		"topic":  {new("events"), queue, [2]string{"events", topic}},
		"queue":  {new(""), topic, [2]string{"", topic}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t)
			s.broker.Exchange, s.consumer.Retry.MaxAttempts = c.exchange, new(4)
			var calls atomic.Int32
			client := s.serve(func(*message.Message) error { calls.Add(1); return errDeclined })
			require.NoError(t, s.publisher().Publish(topic, order("1")))

			_, record := s.takeLetter()
			require.NoError(t, client.Close())
			assert.Equal(t, 4, record.Attempts)
			assert.EqualValues(t, 4, calls.Load())
			assert.Equal(t, c.origin, [2]string{record.Origin.Exchange, record.Origin.RoutingKey})
			assert.Zero(t, s.inspect(c.queue).Messages)
			assert.Zero(t, s.inspect(deadLetters).Messages)
			assert.NotContains(t, s.log.String(), "adopting")
		})
	}
}

func TestAllThatIsMissingIsNamed(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.broker.Provision = false
	err := s.open().Prepare(t.Context())
	for _, thing := range []string{`exchange "orders"`, `queue "orders-billing"`, `queue "orders-billing-dlq"`, `queue "orders-billing-suspects"`, `queue "orders-billing-retry-250ms"`, `queue "orders-billing-retry-10m"`} {
		assert.ErrorContains(t, err, thing)
	}
}

func TestProcessesMayProvisionAtOnce(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	var group errgroup.Group
	for range 4 {
		client := s.open()
		group.Go(func() error { return client.Prepare(t.Context()) })
	}
	require.NoError(t, group.Wait())
	s.serve(decline)
	require.NoError(t, s.publisher().Publish(topic, order("1")))
	s.takeLetter()
}

func TestHandMadeDeadLetterQueueIsReached(t *testing.T) {
	t.Parallel()
	for _, lacks := range []string{"binding", "exchange", "exchange from the start"} {
		t.Run(lacks, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t)
			s.provision()
			s.broker.Provision = false
			deleteExchange := func(channel *amqp.Channel) error { return channel.ExchangeDelete(deadLetters, false, false) }
			if lacks == "exchange from the start" {
				s.raw(deleteExchange)
			}
			s.serve(decline)
			if lacks == "exchange" {
				s.raw(deleteExchange)
			}
			s.deleteQueue(deadLetters)
			require.NoError(t, s.publisher().Publish(topic, order("1")))
			s.awaitLog("cannot write a dead letter")

			s.declareQueue(deadLetters, nil)
			_, record := s.takeLetter()
			assert.Equal(t, 3, record.Attempts)
		})
	}
}

func TestDeletedQueueIsNamedByTheHealthCheck(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.provision()
	s.broker.Provision = false
	handled := make(chan string, 1)
	client := s.serve(func(msg *message.Message) error { handled <- msg.UUID; return nil })
	s.proxy.Cut()
	s.deleteQueue(queue)
	s.awaitLog("NOT_FOUND")
	assert.ErrorContains(t, client.Health(t.Context()), `queue "orders-billing"`)

	s.broker.Provision = true
	require.NoError(t, s.publisher().Publish(topic, order("1")))
	assert.Equal(t, "1", next(t, handled))
	s.await("health", func() bool { return client.Health(t.Context()) == nil })
}

func TestWhatIsDeletedIsProvisionedAgain(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.serve(decline)
	s.deleteQueue(queue)
	s.awaitLog("cancelled the consumer")
	s.awaitLog("receiving again")
	s.deleteQueue(queue + "-retry-250ms")
	s.publishRaw(topic, "", amqp.Publishing{})
	_, record := s.takeLetter()
	assert.Equal(t, 3, record.Attempts)
}

func TestDeadLetterQueueSurvivesBeingLookedAt(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.provision()
	s.publishRaw(deadLetters, "", amqp.Publishing{Body: []byte("letter")})
	for range 25 {
		s.raw(func(channel *amqp.Channel) error {
			deliveries, err := channel.Consume(deadLetters, "", false, false, false, false, nil)
			require.NoError(t, err)
			next(t, deliveries)
			return channel.Close()
		})
	}
	assert.Equal(t, "letter", string(s.takeRaw(deadLetters).Body))
}

func TestWhatTheBrokerGivesUpReachesTheDeadLetterQueue(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.provision()
	s.publishRaw(topic, "", amqp.Publishing{Body: []byte("stale"), Expiration: "1"})
	assert.Equal(t, queue, s.takeRaw(deadLetters).Headers["x-first-death-queue"])
}

// The policy has no tier near these delays, and may not create one.
func TestAnyDelayIsMadeFromTheBaseTiers(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.provision()
	s.broker.Provision = false
	s.consumer.Retry.InitialDelay, s.consumer.Retry.MaxAttempts = new(time.Minute), new(2)
	delays := map[string]time.Duration{"day": 24 * time.Hour, "long": 3700 * time.Millisecond, "short": 900 * time.Millisecond}
	s.serve(func(msg *message.Message) error { return retry.After(errDeclined, delays[msg.UUID]) })
	require.NoError(t, s.publisher().Publish(topic, order("day"), order("long"), order("short")))

	for range 2 {
		d, record := s.takeLetter()
		delay := delays[d.Headers[deadletter.UUIDHeader].(string)]
		assert.GreaterOrEqual(t, record.FailedAt.Sub(record.FirstFailedAt), delay)
		assert.Equal(t, 2, record.Attempts)
	}
	assert.Equal(t, 1, s.inspect(queue+"-retry-10m").Messages)
	assert.Equal(t, []string{"250ms", "10m"}, s.waitQueues())
}

func TestRetriesFollowAConsumerToItsNewQueue(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.provision()
	s.consumer.Queue = "orders_billing"
	s.serve(decline)
	require.NoError(t, s.publisher().Publish(topic, order("1")))
	_, record := s.takeLetter()
	assert.Equal(t, 3, record.Attempts)
}

var update = flag.Bool("update", false, "rewrite testdata/definitions.json")

func template(t *testing.T, broker brokers.BrokerConfig, consumers map[string]brokers.ConsumerConfig) string {
	cfg := brokers.Config{Brokers: map[string]brokers.BrokerConfig{"main": broker}, Consumers: consumers}
	text, err := brokers.Template(cfg, "main", "rabbitmq", rabbitmq.Driver())
	require.NoError(t, err)
	return string(text)
}

func TestTemplateIsTheGoldenFile(t *testing.T) {
	const path = "testdata/definitions.json"
	once := brokers.RetryConfig{MaxAttempts: new(1)}
	text := template(t, brokers.BrokerConfig{URL: "amqp://user:hunter2@" + silentAddress(t) + "/shop"}, map[string]brokers.ConsumerConfig{
		"billing": {Topic: topic},
		"audit":   {Topic: deadLetters, Retry: once},
	})
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	}
	golden, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, string(golden), text)
	assert.NotContains(t, text, "hunter2")
}

func TestImportedTemplateServesAConsumer(t *testing.T) {
	t.Parallel()
	for name, exchange := range map[string]*string{"fanout": nil, "built in": new("amq.topic")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := managedSandbox(t)
			s.broker.Provision, s.broker.Exchange = false, exchange
			manage(t, http.MethodPost, "/definitions"+s.address().Path, template(t, s.broker, map[string]brokers.ConsumerConfig{"billing": s.consumer}))

			s.serve(decline)
			require.NoError(t, s.publisher().Publish(topic, order("1")))
			s.await("the letter", func() bool { return s.inspect(deadLetters).Messages == 1 })
			letters, _ := s.list(s.store())
			require.Len(t, letters, 1)
			assert.Equal(t, 3, letters[0].Attempts)
			assert.NotContains(t, s.log.String(), "doing without")
			assert.Empty(t, s.problems())
		})
	}
}
