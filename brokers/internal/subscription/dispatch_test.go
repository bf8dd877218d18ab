package subscription_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/internal/fake"
)

func TestUnreadMessagesAreWithdrawnWhenLostOrStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		broker := &fake.Broker{Backlog: make(chan *fake.Delivery, 3)}
		client, err := brokers.Open(t.Context(), brokers.Config{
			Brokers:   map[string]brokers.BrokerConfig{"main": {URL: "fake://"}},
			Consumers: map[string]brokers.ConsumerConfig{"billing": {Topic: "orders"}},
		}, broker)
		require.NoError(t, err)
		sub, err := client.Subscriber("billing")
		require.NoError(t, err)
		msgs, err := sub.Subscribe(t.Context(), "orders")
		require.NoError(t, err)

		read, lost, unread := &fake.Delivery{Name: "read"}, &fake.Delivery{Name: "lost", Taken: make(chan struct{})}, &fake.Delivery{Name: "unread"}
		broker.Backlog <- lost
		broker.Backlog <- read
		synctest.Wait()
		close(lost.Taken)
		synctest.Wait()
		assertSettled(t, fake.Released, lost)
		msg := <-msgs
		assert.Equal(t, "read", msg.UUID)
		msg.Ack()
		pass(time.Second)

		broker.Backlog <- unread
		synctest.Wait()
		start := time.Now()
		require.NoError(t, client.Close())
		assert.Zero(t, time.Since(start), "nobody has the message, so there is nothing to wait for")
		assertSettled(t, fake.Acked, read)
		assertSettled(t, fake.Released, unread)
		assert.Nil(t, <-msgs)
	})
}
