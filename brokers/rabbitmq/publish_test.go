package rabbitmq_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/rabbitmq"
)

func TestEachPublishGetsItsOwnResult(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.broker.Exchange, s.broker.Provision = new(""), false
	s.declareQueue("good", amqp.Table{"x-queue-type": "quorum"})
	s.declareQueue("full", amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish"})
	publisher := s.publisher()
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for range 10 {
				assert.NoError(t, publisher.Publish("good", order("1"), order("2")))
				assert.ErrorContains(t, publisher.Publish("nowhere", order("1")), `no queue received the message sent to queue "nowhere"`)
				assert.ErrorContains(t, publisher.Publish("full", order("1")), "rejected")
			}
		})
	}
	callers.Wait()
	assert.Equal(t, 160, s.inspect("good").Messages)
}

func TestClosedChannelFailsOnlyItsCause(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.provision()
	s.broker.Provision = false
	publisher := s.publisher()
	// RabbitMQ closes the channel over a CC header that is no array.
	refused := order("refused")
	refused.Metadata.Set("CC", "someone")
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for range 10 {
				assert.NoError(t, publisher.Publish(topic, orders(5)...))
				assert.ErrorContains(t, publisher.Publish("absent", order("1")), "no exchange 'absent'")
				assert.ErrorContains(t, publisher.Publish(topic, refused), "PRECONDITION_FAILED")
			}
		})
	}
	callers.Wait()
	assert.GreaterOrEqual(t, s.inspect(queue).Messages, 200)
}

func TestHeadersThatWouldBreakTheConnectionAreRefused(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	publisher := s.publisher()
	many := message.Metadata{}
	for i := range 8200 {
		many.Set(fmt.Sprint(i), "")
	}
	for _, metadata := range []message.Metadata{{"huge": strings.Repeat("x", 128<<10)}, {strings.Repeat("n", 256): "x"}, many} {
		msg := order("refused")
		msg.Metadata = metadata
		assert.ErrorIs(t, publisher.Publish(topic, msg), driver.ErrTooLarge)
	}
	require.NoError(t, publisher.Publish(topic, order("1")))
	assert.Equal(t, 1, s.inspect(queue).Messages)
}

func TestStalledSocketFailsWithinTheContext(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.provision()
	broker, err := rabbitmq.Driver().Open(driver.Settings{URL: s.broker.URL})
	require.NoError(t, err)
	defer broker.Close()
	require.NoError(t, broker.Publish(t.Context(), topic, orders(1)))

	s.proxy.Stall(true)
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	// It is more than the socket's buffers hold, so the write itself is stuck.
	large := message.NewMessage("large", make([]byte, 15<<20))
	assert.ErrorIs(t, broker.Publish(ctx, topic, []*message.Message{large}), context.DeadlineExceeded)
	ctx, cancel = context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	assert.ErrorIs(t, broker.Ping(ctx), context.DeadlineExceeded)

	s.proxy.Cut()
	s.proxy.Stall(false)
	s.await("a publish", func() bool { return broker.Publish(t.Context(), topic, orders(1)) == nil })
}
