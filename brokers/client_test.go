package brokers_test

import (
	"context"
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
	"github.com/mulligan/mulligan/retry"
)

func openFake(t *testing.T, text string, broker *fake.Broker) (*brokers.Client, message.Publisher, message.Subscriber) {
	t.Helper()
	client, err := openText(t, text, broker)
	require.NoError(t, err)
	pub, err := client.Publisher("main")
	require.NoError(t, err)
	sub, err := client.Subscriber("billing")
	require.NoError(t, err)
	return client, pub, sub
}

func TestAConsumerTakesDefaultsAndOverridesRetryKeyByKey(t *testing.T) {
	broker := new(fake.Broker)
	client, _, _ := openFake(t, fakeBilling+"    retry: {jitter: 0}\nretry: {max_attempts: 9, jitter: 0.5}", broker)
	require.NoError(t, client.Prepare(t.Context()))
	assert.Equal(t, []driver.Route{{
		Consumer: "billing", Topic: "orders", Base: "orders-billing", Queue: "orders-billing", DeadLetterQueue: "orders-billing-dlq",
		ReceiptQueue: "orders-billing-receipts", SuspectQueue: "orders-billing-suspects", RedriveQueue: "orders-billing",
		Policy:   retry.Policy{MaxAttempts: 9, InitialDelay: time.Second, Multiplier: 2, MaxDelay: 5 * time.Minute},
		Profiles: map[string]retry.Policy{}, OthersDeadLetters: []string{"orders-*-dlq"},
		Ordering: brokers.OrderKey, Start: brokers.StartOldest, Concurrency: 16, Timeout: 5 * time.Minute, Lease: 30 * time.Second,
	}}, broker.Prepared.List())
}

func TestOpenOnASilentBrokerFailsWithinItsContextAndNamesTheAddress(t *testing.T) {
	for deadline, want := range map[time.Duration]time.Duration{time.Second: time.Second, time.Hour: 30 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), deadline)
			defer cancel()
			broker, start := &fake.Broker{OnPing: fake.Hang}, time.Now()
			_, err := brokers.Open(ctx, brokers.Config{Brokers: map[string]brokers.BrokerConfig{"main": {URL: "fake://guest:secret@host:1/vhost?a=b"}}}, broker)
			assert.EqualError(t, err, "broker main at fake://host:1/vhost: context deadline exceeded")
			assert.Equal(t, want, time.Since(start))
			assert.Equal(t, []string{"close"}, broker.Calls.List())
		})
	}
}

func TestNamesAreSharedOnlyOnOneBroker(t *testing.T) {
	const consumers = "consumers:\n  a: {topic: t, broker: main, queue: q}\n  b: {topic: t, broker: other, queue: q}"
	_, err := openText(t, oneBroker+"  other: {url: memory://other}\n"+consumers)
	assert.NoError(t, err)
	_, err = openText(t, oneBroker+"  other: {url: memory://}\n"+consumers)
	assert.ErrorContains(t, err, `the name "q" is already taken by consumer a`)
}

var provisioned = strings.Replace(fakeBilling, "fake://", "fake://\n    provision: true", 1)

func TestTheFirstPublishProvisionsTheTopicsConsumers(t *testing.T) {
	for text, want := range map[string][]string{
		provisioned: {"prepare billing", "prepare topic orders", "publish 1", "publish 1"},
		fakeBilling: {"publish 1", "publish 1"},
	} {
		broker := new(fake.Broker)
		_, pub, _ := openFake(t, text, broker)
		for range 2 {
			require.NoError(t, pub.Publish("orders", message.NewMessage("", nil)))
			require.NoError(t, pub.Close(), "a router closes a publisher that others still use")
		}
		assert.Equal(t, want, broker.Calls.List())
	}
}

func TestADeadLetterQueueIsProvisionedByItsOwnerBeforeItsReader(t *testing.T) {
	broker := new(fake.Broker)
	client, _, _ := openFake(t, provisioned+"  audit: {topic: orders-billing-dlq}", broker)
	sub, err := client.Subscriber("audit")
	require.NoError(t, err)
	require.NoError(t, sub.(message.SubscribeInitializer).SubscribeInitialize("orders-billing-dlq"))
	assert.Equal(t, []string{"prepare billing", "prepare audit"}, broker.Calls.List())
	assert.True(t, broker.Routes[0].ReadsDeadLetters)
	assert.Equal(t, "orders-billing-dlq", broker.Routes[0].Queue)
}

func TestAPublishThatWasNotStoredIsAnError(t *testing.T) {
	_, pub, _ := openFake(t, billing, new(fake.Broker))
	err := pub.Publish("orders", message.NewMessage("", make([]byte, 2<<20)))
	assert.ErrorIs(t, err, driver.ErrTooLarge)
	assert.ErrorContains(t, err, `publish to "orders" on broker main`)
	assert.ErrorContains(t, pub.Publish("", message.NewMessage("", nil)), "a topic's name must be")
}

func TestCloseInterruptsAPublishAndASubscribe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, pub, sub := openFake(t, fakeBilling, &fake.Broker{OnPublish: fake.Hang, OnConsume: fake.Hang})
		use := []func() error{
			func() error { return pub.Publish("orders", message.NewMessage("", nil)) },
			func() error { _, err := sub.Subscribe(t.Context(), "orders"); return err },
		}
		var calls sync.WaitGroup
		for _, call := range use {
			calls.Go(func() { assert.ErrorIs(t, call(), context.Canceled) })
		}
		synctest.Wait()
		require.NoError(t, client.Close())
		calls.Wait()

		for _, call := range use {
			assert.ErrorIs(t, call(), brokers.ErrClosed)
		}
		assert.ErrorIs(t, client.Health(t.Context()), brokers.ErrClosed)
	})
}

func TestTheBrokerIsClosedOnceAndLastWhateverRacesWithClose(t *testing.T) {
	for range 200 {
		broker := new(fake.Broker)
		client, pub, sub := openFake(t, fakeBilling, broker)
		var racers sync.WaitGroup
		for range 2 {
			racers.Go(func() {
				if msgs, err := sub.Subscribe(t.Context(), "orders"); err == nil {
					<-msgs
				}
			})
			racers.Go(func() { _ = pub.Publish("orders", message.NewMessage("", nil)) })
			racers.Go(func() { assert.NoError(t, client.Close()) })
		}
		racers.Go(func() { assert.NoError(t, sub.Close()) })
		racers.Wait()

		calls, counts := broker.Calls.List(), map[string]int{}
		for _, call := range calls {
			counts[call]++
		}
		require.Equal(t, "close", calls[len(calls)-1], calls)
		require.Equal(t, 1, counts["close"], calls)
		require.Equal(t, counts["consume"], counts["close stream"], calls)
	}
}

func TestClosingASubscriberLeavesTheClientOpen(t *testing.T) {
	client, pub, sub := openFake(t, billing, new(fake.Broker))
	require.NoError(t, sub.Close())
	_, err := sub.Subscribe(t.Context(), "orders")
	assert.ErrorIs(t, err, brokers.ErrClosed)

	require.NoError(t, pub.Publish("orders", message.NewMessage("uuid-1", nil)))
	sub, err = client.Subscriber("billing")
	require.NoError(t, err)
	msgs, err := sub.Subscribe(t.Context(), "orders")
	require.NoError(t, err)
	msg := <-msgs
	msg.Ack()
	assert.Equal(t, "uuid-1", msg.UUID)
}

func TestAKeyIsCopiedWithItsMessageAndRemovedWhenEmpty(t *testing.T) {
	msg := new(message.Message)
	brokers.SetKey(msg, "order-17")
	assert.Equal(t, "order-17", brokers.Key(msg.Copy()))
	brokers.SetKey(msg, "")
	assert.Empty(t, msg.Metadata)
}
