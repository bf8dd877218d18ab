package brokers_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	wmiddleware "github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/cenkalti/backoff/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/internal/fake"
	"github.com/mulligan/mulligan/brokers/memory"
	"github.com/mulligan/mulligan/middleware"
)

type tenantKey struct{}

// observed is what one call of a handler can see of the router.
type observed struct {
	Handler, SubscribeTopic, PublishTopic, Tenant string
	After                                         time.Duration
}

// observeCalls publishes one message, whose calls return the failures in turn.
func observeCalls(t *testing.T, pub message.Publisher, sub message.Subscriber, failures []error, chain ...message.HandlerMiddleware) []observed {
	var calls fake.Journal[observed]
	began := time.Now()
	router, err := message.NewRouter(message.RouterConfig{}, watermill.NopLogger{})
	require.NoError(t, err)
	router.AddHandler("billing", "orders", sub, "invoices", pub, func(msg *message.Message) ([]*message.Message, error) {
		ctx := msg.Context()
		tenant, _ := ctx.Value(tenantKey{}).(string)
		number := len(calls.List())
		calls.Add(observed{
			message.HandlerNameFromCtx(ctx), message.SubscribeTopicFromCtx(ctx), message.PublishTopicFromCtx(ctx), tenant, time.Since(began),
		})
		if number < len(failures) {
			return nil, failures[number]
		}
		return nil, nil
	}).AddMiddleware(chain...)

	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, router.Run(context.WithValue(t.Context(), tenantKey{}, "acme"))) })
	<-router.Running()
	require.NoError(t, pub.Publish("orders", message.NewMessage("1", nil)))
	time.Sleep(time.Hour)
	require.NoError(t, router.Close())
	running.Wait()
	return calls.List()
}

func TestAHandlerIsCalledAsUnderStockRetryAndPoisonQueue(t *testing.T) {
	declined := errors.New("declined")
	for name, c := range map[string]struct {
		failures []error
		calls    int
	}{
		"plain errors":       {[]error{declined, declined, declined}, 3},
		"backoff.Permanent":  {[]error{backoff.Permanent(declined)}, 1},
		"backoff.RetryAfter": {[]error{backoff.RetryAfter(30)}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				channel := gochannel.NewGoChannel(gochannel.Config{}, watermill.NopLogger{})
				poisonQueue, err := wmiddleware.PoisonQueue(channel, "poison")
				require.NoError(t, err)
				stockRetry := wmiddleware.Retry{MaxRetries: 2, InitialInterval: time.Second, MaxInterval: time.Minute, Multiplier: 2}
				stock := observeCalls(t, channel, channel, c.failures, poisonQueue, stockRetry.Middleware)
				require.Len(t, stock, c.calls)
				require.Equal(t, observed{"billing", "orders", "invoices", "acme", 0}, stock[0])

				client, err := brokers.Open(t.Context(), brokers.Config{
					Brokers:   map[string]brokers.BrokerConfig{"main": {URL: "memory://", Provision: true}},
					Retry:     brokers.RetryConfig{MaxAttempts: new(3), InitialDelay: new(time.Second), Jitter: new(0.0)},
					Consumers: map[string]brokers.ConsumerConfig{"billing": {Topic: "orders"}},
				}, memory.Driver())
				require.NoError(t, err)
				defer client.Close()
				pub, err := client.Publisher("main")
				require.NoError(t, err)
				sub, err := client.Subscriber("billing")
				require.NoError(t, err)
				assert.Equal(t, stock, observeCalls(t, pub, sub, c.failures, middleware.Retry()))
			})
		})
	}
}
