package spring_test

import (
	"context"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/kafka"
	"github.com/mulligan/mulligan/brokers/rabbitmq"
	"github.com/mulligan/mulligan/internal/testbrokers"
	"github.com/mulligan/mulligan/middleware"
)

func brokerURL(t *testing.T, broker string) string {
	if broker == "kafka" {
		return testbrokers.Kafka(t) + "?partitioner=murmur2"
	}
	return testbrokers.RabbitMQ(t)
}

func TestBesideSpring(t *testing.T) {
	s := openShop(t)
	binary := filepath.Join(t.TempDir(), "mulligan")
	out, err := exec.CommandContext(t.Context(), "go", "build", "-o", binary, "../../cmd/mulligan").CombinedOutput()
	require.NoError(t, err, "%s", out)

	for _, broker := range []string{"kafka", "rabbitmq"} {
		t.Run("messages on "+broker, func(t *testing.T) {
			t.Parallel()
			messagesReachHandlers(t, s, broker)
		})
	}
	for _, l := range listeners {
		t.Run("dead letters of "+l.topic, func(t *testing.T) {
			t.Parallel()
			d := operator{t: t, shop: s, listener: l, binary: binary}
			letters := d.lettersAreListed()
			letters = d.lettersAreRedriven(letters)
			d.aGarbledLetterIsCorrected(letters)
		})
	}
}

func messagesReachHandlers(t *testing.T, s *shop, broker string) {
	topic := s.name + "-news"
	client, err := brokers.Open(t.Context(), brokers.Config{
		Brokers:   map[string]brokers.BrokerConfig{"main": {URL: brokerURL(t, broker), Provision: true, Exchange: &s.name}},
		Consumers: map[string]brokers.ConsumerConfig{"audit": {Topic: topic}},
	}, kafka.Driver(), rabbitmq.Driver())
	require.NoError(t, err)
	defer client.Close()
	sub, err := client.Subscriber("audit")
	require.NoError(t, err)

	received := make(chan *message.Message, 1)
	router, err := message.NewRouter(message.RouterConfig{}, nil)
	require.NoError(t, err)
	router.AddConsumerHandler("audit", topic, sub, func(msg *message.Message) error {
		received <- msg.Copy()
		return nil
	}).AddMiddleware(middleware.Retry())
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	stopped := make(chan error, 1)
	go func() { stopped <- router.Run(ctx) }()
	select {
	case <-router.Running():
	case err := <-stopped:
		t.Fatalf("the router did not start: %v", err)
	}
	defer func() {
		cancel()
		assert.NoError(t, <-stopped)
	}()

	s.tell(t, broker, "news", "order-17", "none")
	select {
	case msg := <-received:
		assert.JSONEq(t, `{"id":"order-17","fault":"none"}`, string(msg.Payload))
		assert.Subset(t, msg.Metadata, message.Metadata{"__TypeId__": "shop.Order", "tenant": "café", "quantity": "7", "gift": "true"})
		if broker == "kafka" {
			assert.Equal(t, "order-17", brokers.Key(msg))
		}
	case <-ctx.Done():
		t.Fatal("no message reached the handler")
	}
}
