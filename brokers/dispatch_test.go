package brokers_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
)

func TestUnreadMessagesAreWithdrawnWhenLostOrStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		broker := &fakeBroker{backlog: make(chan *fakeDelivery, 3)}
		client, err := brokers.Open(t.Context(), brokers.Config{
			Brokers:   map[string]brokers.BrokerConfig{"main": {URL: "fake://"}},
			Consumers: map[string]brokers.ConsumerConfig{"billing": {Topic: "orders"}},
		}, broker)
		require.NoError(t, err)
		sub, err := client.Subscriber("billing")
		require.NoError(t, err)
		msgs, err := sub.Subscribe(t.Context(), "orders")
		require.NoError(t, err)

		read, lost, unread := &fakeDelivery{name: "read"}, &fakeDelivery{name: "lost", lost: make(chan struct{})}, &fakeDelivery{name: "unread"}
		broker.backlog <- lost
		broker.backlog <- read
		synctest.Wait()
		close(lost.lost)
		synctest.Wait()
		assertSettled(t, released, lost)
		msg := <-msgs
		assert.Equal(t, "read", msg.UUID)
		msg.Ack()
		pass(time.Second)

		broker.backlog <- unread
		synctest.Wait()
		start := time.Now()
		require.NoError(t, client.Close())
		assert.Zero(t, time.Since(start), "nobody has the message, so there is nothing to wait for")
		assertSettled(t, acked, read)
		assertSettled(t, released, unread)
		assert.Nil(t, <-msgs)
	})
}
