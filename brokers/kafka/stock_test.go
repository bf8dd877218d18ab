package kafka_test

import (
	"errors"
	"fmt"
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
	"github.com/mulligan/mulligan/retry"
)

func (a *app) stockSubscribe(group string) (<-chan *message.Message, message.Subscriber) {
	cfg := stock.DefaultSaramaSubscriberConfig()
	cfg.Version = sarama.DefaultVersion // Kafka 4 has dropped the adapter's default
	cfg.Consumer.Offsets.Initial = sarama.OffsetOldest
	cfg.Consumer.Group.Heartbeat.Interval = 500 * time.Millisecond
	subscriber, err := stock.NewSubscriber(stock.SubscriberConfig{
		Brokers: a.seeds, Unmarshaler: a.marshaler, ConsumerGroup: group, OverwriteSaramaConfig: cfg,
	}, watermill.NopLogger{})
	require.NoError(a.t, err)
	a.t.Cleanup(func() { _ = subscriber.Close() })
	msgs, err := subscriber.Subscribe(a.t.Context(), a.topic)
	require.NoError(a.t, err)
	return msgs, subscriber
}

func TestMessagesCrossBothWaysWithStockWatermill(t *testing.T) {
	a := newApp(t)
	ours, theirs := text("ours"), text("theirs")
	ours.Metadata.Set("tenant", "acme")
	theirs.Metadata.Set("tenant", "initech")
	a.publish(ours)

	cfg := stock.DefaultSaramaSyncPublisherConfig()
	cfg.Version = sarama.DefaultVersion
	publisher, err := stock.NewPublisher(stock.PublisherConfig{Brokers: a.seeds, Marshaler: stock.DefaultMarshaler{}, OverwriteSaramaConfig: cfg}, watermill.NopLogger{})
	require.NoError(t, err)
	defer publisher.Close()
	require.NoError(t, publisher.Publish(a.topic, theirs))

	fromStock, _ := a.stockSubscribe(a.topic + "-stock")
	assert.True(t, ours.Equals(receive(t, fromStock)))

	a.consumer.Concurrency = 1
	handler, seen := collect()
	a.start(handler)
	receive(t, seen)
	assert.True(t, theirs.Equals(receive(t, seen)))
}

func TestAServiceSwitchesFromStockAndBackInItsRunningGroup(t *testing.T) {
	a := newApp(t)
	a.consumer.Queue = a.topic + "-legacy"
	a.publish(text("before"))
	fromStock, old := a.stockSubscribe(a.consumer.Queue)
	receive(t, fromStock).Ack()
	require.Eventually(t, func() bool {
		offset, _ := a.committed(a.consumer.Queue, a.topic)
		return offset == 1
	}, timeLimit, 50*time.Millisecond)

	handler, seen := collect()
	stop := a.start(handler)
	a.awaitMembers(a.consumer.Queue, 2)
	require.NoError(t, old.Close())
	a.publish(text("during"))
	assert.Equal(t, "during", receive(t, seen).UUID)

	fromStock, _ = a.stockSubscribe(a.consumer.Queue)
	a.awaitMembers(a.consumer.Queue, 2)
	stop()
	a.publish(text("after"))
	assert.Equal(t, "after", receive(t, fromStock).UUID)
}

// describingMarshaler puts in the payload all that an unmarshaler can tell of where a record is.
type describingMarshaler struct{ stock.DefaultMarshaler }

func (describingMarshaler) Unmarshal(r *sarama.ConsumerMessage) (*message.Message, error) {
	return message.NewMessage("", fmt.Appendln(nil, r.Topic, r.Partition, r.Offset, r.Timestamp, string(r.Key), string(r.Value))), nil
}

// observed adds what a handler can read from the context.
func observed(msg *message.Message) string {
	ctx := msg.Context()
	return string(msg.Payload) + fmt.Sprintln(stock.MessagePartitionFromCtx(ctx)) + fmt.Sprintln(stock.MessagePartitionOffsetFromCtx(ctx)) +
		fmt.Sprintln(stock.MessageTimestampFromCtx(ctx)) + fmt.Sprintln(stock.MessageKeyFromCtx(ctx))
}

func TestHandlerAndUnmarshalerSeeOnEveryAttemptWhatTheySeeUnderStockWatermill(t *testing.T) {
	a := newApp(t)
	a.createTopic(a.topic, 3, nil)
	a.marshaler, a.driver = describingMarshaler{}, kafka.Driver(kafka.WithMarshaler(describingMarshaler{}))
	a.produce(func(cfg *sarama.Config) { cfg.Producer.Partitioner = sarama.NewManualPartitioner },
		&sarama.ProducerMessage{Topic: a.topic, Partition: 2, Value: sarama.StringEncoder("no key")},
		&sarama.ProducerMessage{Topic: a.topic, Partition: 2, Key: sarama.StringEncoder("k"), Timestamp: time.Now().Add(-time.Hour)},
	)
	fromStock, _ := a.stockSubscribe(a.topic + "-stock")
	want := map[string]int{}
	for range 2 {
		msg := receive(t, fromStock)
		want[observed(msg)] = 4 // two attempts, before and after a redrive
		msg.Ack()
	}

	seen := make(chan string, 8)
	a.start(func(msg *message.Message) error {
		seen <- observed(msg)
		return errors.New("declined")
	})
	receive(t, a.deadLetters)
	receive(t, a.deadLetters)
	letters, err := a.open().DeadLetters("billing")
	require.NoError(t, err)
	selection, err := deadletter.SelectAll(t.Context(), letters)
	require.NoError(t, err)
	_, err = deadletter.Redrive(t.Context(), selection, letters, deadletter.RedriveOptions{})
	require.NoError(t, err)
	got := map[string]int{}
	for range cap(seen) {
		got[receive(t, seen)]++
	}
	assert.Equal(t, want, got)
}

func TestConsumersOfDifferentTopicsKeepTheServicesOneGroup(t *testing.T) {
	orders := newApp(t)
	refunds := newAppOn(orders.cluster)
	group, apps := orders.topic+"-service", map[string]*app{"orders": orders, "refunds": refunds}
	cfg := brokers.Config{Brokers: map[string]brokers.BrokerConfig{"main": orders.broker}, Consumers: map[string]brokers.ConsumerConfig{}}
	for name, a := range apps {
		a.publish(text("before"))
		fromStock, old := a.stockSubscribe(group)
		receive(t, fromStock).Ack()
		require.Eventually(t, func() bool {
			offset, _ := a.committed(group, a.topic)
			return offset == 1
		}, timeLimit, 50*time.Millisecond)
		require.NoError(t, old.Close())
		a.publish(text(name))
		a.consumer.Queue = group
		cfg.Consumers[name] = a.consumer
	}

	client, err := brokers.Open(t.Context(), cfg, kafka.Driver())
	require.NoError(t, err)
	defer client.Close()
	channels := map[string]<-chan *message.Message{}
	for name, a := range apps {
		subscriber, err := client.Subscriber(name)
		require.NoError(t, err)
		channels[name], err = subscriber.Subscribe(t.Context(), a.topic)
		require.NoError(t, err)
	}
	orders.awaitMembers(group, 2)
	for name, msgs := range channels {
		for attempts := 0; attempts < 2; {
			msg := receive(t, msgs)
			assert.Equal(t, name, msg.UUID)
			if msg.Context().Err() == nil {
				attempts = retry.Attempt(msg.Context())
			}
			msg.Nack()
		}
	}

	cfg.Consumers["audit"] = orders.consumer
	_, err = brokers.Open(t.Context(), cfg, kafka.Driver())
	assert.ErrorContains(t, err, "is already taken", "two consumers of one topic would split its records")
}
