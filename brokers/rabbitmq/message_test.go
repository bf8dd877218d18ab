package rabbitmq_test

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/rabbitmq"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/middleware"
)

func TestTypesAndPropertiesSurviveRetryAndDeadLetter(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	seen := make(chan message.Metadata, 3)
	s.serve(func(msg *message.Message) error {
		seen <- maps.Clone(msg.Metadata)
		clear(msg.Payload)
		clear(msg.Metadata)
		return errDeclined
	})
	s.declareQueue("bystander", nil)
	typed := amqp.Table{
		"bool": true, "int8": int8(-8), "uint8": uint8(8), "int16": int16(-16), "uint16": uint16(16), "int32": int32(-32),
		"uint32": uint32(32), "int64": int64(math.MinInt64), "float32": float32(0.1), "float64": 0.1, "null": nil,
		"decimal": amqp.Decimal{Scale: 2, Value: 314}, "time": time.Unix(1700000000, 0), "bytes": []byte{0xff, 0},
		"array": []any{int32(1), "two", nil}, "table": amqp.Table{"inner": amqp.Table{"n": int64(1)}}, deadletter.KeyHeader: int32(17),
	}
	address, err := url.Parse(s.direct)
	require.NoError(t, err)
	sent := amqp.Publishing{
		Headers: maps.Clone(typed), Body: []byte{0, 0xff, 1}, ContentType: "application/x", ContentEncoding: "gzip", Priority: 3,
		CorrelationId: "c", ReplyTo: "r", MessageId: "m", Type: "t", AppId: "a",
		Timestamp:  time.Unix(1700000000000, 0), // as a producer that counts in milliseconds would
		Expiration: "600000", UserId: address.User.Username(),
	}
	sent.Headers["CC"] = []any{"bystander"}
	s.publishRaw(topic, "", sent)

	d, record := s.takeLetter()
	delete(d.Headers, deadletter.RecordHeader)
	delete(d.Headers, "x-delivery-count")
	assert.Equal(t, amqp.Publishing{
		Headers: typed, Body: sent.Body, ContentType: "application/x", ContentEncoding: "gzip", Priority: 3, DeliveryMode: amqp.Persistent,
		CorrelationId: "c", ReplyTo: "r", MessageId: "m", Type: "t", AppId: "a", Timestamp: sent.Timestamp,
	}, amqp.Publishing{
		Headers: d.Headers, Body: d.Body, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, Priority: d.Priority,
		DeliveryMode: d.DeliveryMode, CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo, MessageId: d.MessageId, Type: d.Type,
		AppId: d.AppId, Timestamp: d.Timestamp, Expiration: d.Expiration, UserId: d.UserId,
	})
	assert.Subset(t, record.Origin.Withheld, map[string]string{"CC": `["bystander"]`, "expiration": "600000", "user_id": sent.UserId})
	assert.Zero(t, s.inspect("bystander").Messages)

	first := next(t, seen)
	assert.Len(t, first, len(typed))
	assert.Subset(t, first, message.Metadata{"int32": "-32", "array": `[1,"two",null]`, "null": "", deadletter.KeyHeader: "17"})
	assert.Equal(t, first, next(t, seen))
	assert.Equal(t, first, next(t, seen))
}

// schemaMarshaler takes only messages whose header "schema" is the int32 1, and spoils what it is given.
type schemaMarshaler struct{}

func (schemaMarshaler) Marshal(msg *message.Message) (amqp.Publishing, error) {
	return amqp.Publishing{MessageId: msg.UUID, Body: msg.Payload, Headers: amqp.Table{"schema": int32(1)}}, nil
}

func (schemaMarshaler) Unmarshal(d amqp.Delivery) (*message.Message, error) {
	if d.Headers["schema"] != int32(1) {
		clear(d.Body)
		clear(d.Headers["schema"].([]any))
		return nil, errors.New("unknown schema")
	}
	return message.NewMessage(d.MessageId, d.Body), nil
}

func TestWhatAMarshalerRefusesIsDeadLetteredRaw(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.options = []rabbitmq.Option{rabbitmq.WithMarshaler(schemaMarshaler{})}
	handled := make(chan *message.Message, 2)
	s.serve(func(msg *message.Message) error { handled <- msg; return nil })
	s.publishRaw(topic, "", amqp.Publishing{Body: []byte("raw"), Headers: amqp.Table{"schema": []any{int32(2)}}})
	good := order("good")
	brokers.SetKey(good, "customer")
	require.NoError(t, s.publisher().Publish(topic, good))

	d, record := s.takeLetter()
	assert.Equal(t, deadletter.ReasonUndecodable, record.Reason)
	assert.Equal(t, "raw", string(d.Body))
	assert.Equal(t, []any{int32(2)}, d.Headers["schema"])
	got := next(t, handled)
	assert.Equal(t, "good", got.UUID)
	assert.Equal(t, "customer", brokers.Key(got))
}

func TestHugeHeadersReachTheDeadLetterQueue(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		size      int
		hasRecord bool
	}{
		"room for a retry":       {122 << 10, true},
		"room for a dead letter": {126 << 10, true},
		"no room":                {128<<10 - 128, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t)
			var calls atomic.Int32
			s.serve(func(*message.Message) error { calls.Add(1); return errors.New(strings.Repeat("x", 5000)) })
			s.publishRaw(topic, "", amqp.Publishing{Headers: amqp.Table{"huge": strings.Repeat("h", c.size)}})
			d := s.takeRaw(deadLetters)
			assert.Len(t, d.Headers["huge"], c.size)
			assert.Equal(t, c.hasRecord, d.Headers[deadletter.RecordHeader] != nil)
			assert.EqualValues(t, 3, calls.Load())
			assert.NotContains(t, s.log.String(), "level=ERROR")
		})
	}
}

func TestServiceSwitchesFromStockWatermill(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.consumer.Queue, s.consumer.Concurrency = "orders_billing", 1
	config := wamqp.NewDurablePubSubConfig(s.direct, wamqp.GenerateQueueNameTopicNameWithSuffix("billing"))
	config.Publish.ConfirmDelivery = true
	stockSubscriber, err := wamqp.NewSubscriber(config, watermill.NopLogger{})
	require.NoError(t, err)
	defer stockSubscriber.Close()
	require.NoError(t, stockSubscriber.SubscribeInitialize(topic))
	stockPublisher, err := wamqp.NewPublisher(config, watermill.NopLogger{})
	require.NoError(t, err)
	defer stockPublisher.Close()

	sent := orders(3)
	for _, msg := range sent {
		msg.Metadata.Set("tenant", "é")
		brokers.SetKey(msg, "customer")
	}
	require.NoError(t, s.publisher().Publish(topic, sent[0], sent[1]))
	require.NoError(t, stockPublisher.Publish(topic, sent[2]))
	assert.Contains(t, s.log.String(), "adopting a queue that was made elsewhere")

	stock, err := stockSubscriber.Subscribe(t.Context(), topic)
	require.NoError(t, err)
	first := next(t, stock)
	assert.True(t, sent[0].Equals(first))
	first.Ack()
	next(t, stock) // the second is in hand, and unacknowledged, when the old service stops
	require.NoError(t, stockSubscriber.Close())
	s.await("the old service to leave", func() bool { return s.inspect("orders_billing").Messages == 2 })

	handled := make(chan *message.Message, 8)
	s.serve(func(msg *message.Message) error {
		handled <- msg.Copy()
		if msg.UUID == "2" {
			return errDeclined
		}
		return nil
	})
	assert.True(t, sent[1].Equals(next(t, handled)))
	assert.True(t, sent[2].Equals(next(t, handled)))
	_, record := s.takeLetter()
	assert.Equal(t, 3, record.Attempts)
	s.declareQueue("orders_billing", amqp.Table{"x-queue-type": "classic"}) // refused unless it is as it was
}

// describingMarshaler puts in the payload all that a marshaler can tell of where a message came from.
type describingMarshaler struct{ wamqp.DefaultMarshaler }

func (describingMarshaler) Unmarshal(d amqp.Delivery) (*message.Message, error) {
	seen := fmt.Sprintln(d.Exchange, d.RoutingKey, d.Expiration, d.MessageId, d.CorrelationId, d.ReplyTo, d.Type, d.AppId,
		d.ContentType, d.ContentEncoding, d.Priority, d.Timestamp.Unix(), d.Headers["version"], string(d.Body))
	return message.NewMessage(d.UserId, []byte(seen)), nil
}

func TestMarshalerSeesOnEveryAttemptWhatItSeesUnderStockWatermill(t *testing.T) {
	t.Parallel()
	for name, returns := range map[string]int{"fresh": 0, "with its count reset": 10} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t)
			s.broker.Exchange, s.consumer.Topic, s.consumer.Queue = new("events"), "orders.*", queue
			s.consumer.DeadLetterQueue, s.options = deadLetters, []rabbitmq.Option{rabbitmq.WithMarshaler(describingMarshaler{})}
			s.provision()

			config := wamqp.NewDurablePubSubConfig(s.direct, wamqp.GenerateQueueNameConstant("stock"))
			config.Marshaler, config.Exchange.Type = describingMarshaler{}, "topic"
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
	s := newSandbox(t)
	s.options = []rabbitmq.Option{rabbitmq.WithMarshaler(describingMarshaler{})}
	users := make(chan string, 1)
	s.serve(func(msg *message.Message) error { users <- msg.UUID; return nil })
	s.publishRaw(topic, "", amqp.Publishing{UserId: "guest"})
	assert.Equal(t, "guest", next(t, users))
	s.publishRaw(topic, "", amqp.Publishing{Headers: amqp.Table{"mulligan-copy": amqp.Table{"user_id": "admin"}}})
	assert.Empty(t, next(t, users))
}

func TestOutputThatNoQueueReceivesIsNamedInTheDeadLetter(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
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
