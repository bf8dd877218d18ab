package rabbitmq_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers/rabbitmq"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/middleware"
)

// witness puts in the payload all that a marshaler can tell of where a message came from.
type witness struct{ wamqp.DefaultMarshaler }

func (witness) Unmarshal(d amqp.Delivery) (*message.Message, error) {
	seen := fmt.Sprintln(d.Exchange, d.RoutingKey, d.Expiration, d.MessageId, d.CorrelationId, d.ReplyTo, d.Type, d.AppId,
		d.ContentType, d.ContentEncoding, d.Priority, d.Timestamp.Unix(), d.Headers["version"], string(d.Body))
	return message.NewMessage(d.UserId, []byte(seen)), nil
}

func TestMarshalerSeesOnEveryAttemptWhatItSeesUnderStockWatermill(t *testing.T) {
	t.Parallel()
	for name, returns := range map[string]int{"fresh": 0, "renewed": 10} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			s.broker.Exchange, s.consumer.Topic, s.consumer.Queue = new("events"), "orders.*", queue
			s.consumer.DeadLetterQueue, s.options = deadLetters, []rabbitmq.Option{rabbitmq.WithMarshaler(witness{})}
			s.provision()

			config := wamqp.NewDurablePubSubConfig(s.direct, wamqp.GenerateQueueNameConstant("stock"))
			config.Marshaler, config.Exchange.Type = witness{}, "topic"
			config.Exchange.GenerateName = func(string) string { return "events" }
			config.QueueBind.GenerateRoutingKey = func(string) string { return "orders.*" }
			subscriber, err := wamqp.NewSubscriber(config, watermill.NopLogger{})
			require.NoError(t, err)
			defer subscriber.Close()
			stock, err := subscriber.Subscribe(t.Context(), "orders.*")
			require.NoError(t, err)

			s.publishRaw("events", "orders.placed", amqp.Publishing{
				Expiration: "600000", MessageId: "m", CorrelationId: "c", ReplyTo: "r", Type: "t", AppId: "a", ContentType: "text/plain",
				ContentEncoding: "utf-8", Priority: 2, Timestamp: time.Unix(1700000000, 0), Headers: amqp.Table{"version": int32(2)}, Body: []byte("x"),
			})
			want := string(next(t, stock).Payload)
			require.Contains(t, want, "events orders.placed 600000")

			s.takeAndReturn(returns)
			seen := make(chan string, 6)
			s.serve(func(msg *message.Message) error {
				seen <- string(msg.Payload)
				return errDeclined
			})
			s.await("the dead letter", func() bool { return s.inspect(deadLetters).Messages == 1 })
			selection, err := deadletter.SelectAll(t.Context(), s.store())
			require.NoError(t, err)
			_, err = deadletter.Redrive(t.Context(), selection, s.store(), deadletter.RedriveOptions{})
			require.NoError(t, err)
			for attempt := range cap(seen) {
				assert.Equal(t, want, next(t, seen), "call %d", attempt+1)
			}
		})
	}
}

func TestMarshalerSeesNoUserThatTheBrokerHasNotChecked(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.options = []rabbitmq.Option{rabbitmq.WithMarshaler(witness{})}
	users := make(chan string, 1)
	s.serve(func(msg *message.Message) error { users <- msg.UUID; return nil })
	s.publishRaw(topic, "", amqp.Publishing{UserId: "guest"})
	assert.Equal(t, "guest", next(t, users))
	s.publishRaw(topic, "", amqp.Publishing{Headers: amqp.Table{"mulligan-copy": amqp.Table{"user_id": "admin"}}})
	assert.Empty(t, next(t, users))
}

func TestOutputThatNoQueueReceivesIsNamedInTheDeadLetter(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	client := s.open()
	subscriber, err := client.Subscriber("billing")
	require.NoError(t, err)
	publisher, err := client.Publisher("main")
	require.NoError(t, err)
	router, err := message.NewRouter(message.RouterConfig{}, nil)
	require.NoError(t, err)
	router.AddHandler("billing", topic, subscriber, "invoices", publisher, func(*message.Message) ([]*message.Message, error) {
		return orders(1), nil
	}).AddMiddleware(middleware.Retry())
	s.run(router)
	require.NoError(t, publisher.Publish(topic, order("1")))

	_, record := s.takeLetter()
	assert.Contains(t, record.Error, `publish to "invoices"`)
	assert.Contains(t, record.Error, "no queue received the message")
}
