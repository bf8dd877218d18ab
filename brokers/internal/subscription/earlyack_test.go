package subscription_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	wmiddleware "github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/fake"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/middleware"
)

// skipping acks the messages that it is asked to, in the handler's place.
func skipping(skip func(*message.Message) bool) message.HandlerMiddleware {
	return func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			if skip(msg) {
				return nil, nil
			}
			return next(msg)
		}
	}
}

// seenKeys is a Deduplicator's store that holds every key already, as one that processes share may.
type seenKeys struct{}

func (seenKeys) IsDuplicate(context.Context, string) (bool, error) { return true, nil }

func TestInstantAckKeepsTheRetriesAndTheConcurrency(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &service{chain: []message.HandlerMiddleware{wmiddleware.InstantAck, middleware.Retry()}}
		s.handle = func(*message.Message) error {
			time.Sleep(time.Second)
			return fake.ErrBoom
		}
		failing := many(32, "failing", driver.Envelope{})
		s.start(t).deliver(failing...)
		assert.Len(t, s.started.List(), 16)
		pass(2 * time.Second)
		assertSettled(t, fake.Retried, failing...)
		assert.Contains(t, s.log(), "InstantAck")
	})
}

func TestAFailureLongAfterAnEarlyAckIsADeadLetter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		throttle := skipping(func(*message.Message) bool {
			time.Sleep(time.Second)
			return false
		})
		var letters fake.Journal[deadletter.Letter]
		s := &service{chain: []message.HandlerMiddleware{wmiddleware.InstantAck, throttle, middleware.Retry()}}
		s.handle = func(msg *message.Message) error {
			if msg.UUID == "failing" {
				return fake.ErrBoom
			}
			return msg.Context().Err()
		}
		s.start(t, brokers.OnDeadLetter(func(_ context.Context, l deadletter.Letter) { letters.Add(l) }))
		s.deliver(&fake.Delivery{Name: "failing"}, &fake.Delivery{Name: "healthy"})
		pass(2 * time.Second)

		require.Len(t, letters.List(), 1)
		assert.Regexp(t, "InstantAck.*boom", letters.List()[0].Error)
		stored := s.stored(t, "orders-billing-dlq")
		require.Len(t, stored, 1)
		assert.Equal(t, "payload of failing", string(stored[0].Payload))
	})
}

func TestARepeatThatADeduplicatorDropsIsADeadLetter(t *testing.T) {
	dedupe := (&wmiddleware.Deduplicator{Repository: seenKeys{}}).Middleware
	for name, chain := range map[string][]message.HandlerMiddleware{
		"before Retry":   {dedupe, middleware.Retry()},
		"after Retry":    {middleware.Retry(), dedupe},
		"further inside": {middleware.Retry(), wmiddleware.CorrelationID, dedupe},
		"with no Retry":  {dedupe},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				repeats := []*fake.Delivery{
					{Name: "retry", Received: waiting(1, 0)}, redelivered("crashed"), {Name: "stopped", Received: driver.Envelope{Released: true}},
				}
				duplicate := &fake.Delivery{Name: "duplicate"}
				(&service{chain: chain, handle: succeed}).start(t).deliver(append(repeats, duplicate)...)
				pass(time.Second)
				assertSettled(t, fake.Acked, duplicate)
				assertSettled(t, fake.DeadLettered, repeats...)
				for _, repeat := range repeats {
					assert.Contains(t, lastRecord(t, repeat).Error, "Deduplicator")
				}
			})
		})
	}
}

func TestADeduplicatingPublisherDoesNotFailARetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &service{}
		s.handle = func(msg *message.Message) error {
			pub, err := s.client.Publisher("main")
			require.NoError(t, err)
			pub, err = (&wmiddleware.Deduplicator{Repository: seenKeys{}}).PublisherDecorator()(pub)
			require.NoError(t, err)
			return pub.Publish("invoices", message.NewMessageWithContext(msg.Context(), "out", nil))
		}
		retry := &fake.Delivery{Name: "retry", Received: waiting(1, 0)}
		s.start(t).deliver(retry)
		assertSettled(t, fake.Acked, retry)
	})
}

func TestOwnMiddlewareMaySkipAnyMessageAndIsLoggedForOneThatHadFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		filter := skipping(func(msg *message.Message) bool { return msg.UUID != "wanted" })
		s := (&service{chain: []message.HandlerMiddleware{filter, middleware.Retry()}, handle: succeed}).start(t)
		s.deliver(&fake.Delivery{Name: "wanted"})
		neverFailed := []*fake.Delivery{redelivered("crashed"), {Name: "stopped", Received: driver.Envelope{Spent: 1}}}
		s.deliver(neverFailed...)
		assertSettled(t, fake.Acked, neverFailed...)
		assert.NotContains(t, s.log(), "without calling the handler")

		expired := &fake.Delivery{Name: "expired", Received: waiting(1, 0)}
		s.deliver(expired)
		assertSettled(t, fake.Acked, expired)
		assert.Contains(t, s.log(), "without calling the handler")
	})
}

func TestAHandlerWithNoRetryMayAckARetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		retries := many(3, "retry", waiting(1, 0))
		(&service{chain: []message.HandlerMiddleware{}, handle: succeed}).start(t).deliver(retries...)
		pass(time.Second)
		assertSettled(t, fake.Acked, retries...)
	})
}
