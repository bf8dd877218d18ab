package subscription_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/fake"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/middleware"
)

// hangingOn ignores its context for an hour on the message with that id.
func hangingOn(id string) message.NoPublishHandlerFunc {
	return func(msg *message.Message) error {
		if msg.UUID == id {
			time.Sleep(time.Hour)
		}
		return nil
	}
}

func TestAHungCallIsReportedAndEndsAtTheDefaultTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := (&service{handle: hangingOn("a0")}).start(t)
		ofKey, other := many(200, "a", driver.Envelope{Key: "tenant-7"}), &fake.Delivery{Name: "other"}
		s.deliver(append(ofKey, other)...)

		pass(59 * time.Second)
		require.NotErrorIs(t, s.client.Health(t.Context()), brokers.ErrStalled)
		pass(2 * time.Second)
		err := s.client.Health(t.Context())
		require.ErrorIs(t, err, brokers.ErrStalled)
		require.ErrorIs(t, err, brokers.ErrBusyKey)
		assert.ErrorContains(t, err, "its handler has not returned (calls: 1, the oldest from 1m0s ago; the timeout is 5m0s)")
		assert.ErrorContains(t, err, `100 of the 100 messages that the consumer holds have the key "tenant-7"`)
		assert.NoError(t, s.client.Ready(t.Context()))

		pass(4*time.Minute + 2*time.Second)
		assertSettled(t, fake.Retried, ofKey[0])
		assertSettled(t, fake.Acked, append(ofKey[1:], other)...)
		assert.NoError(t, s.client.Health(t.Context()))
		assert.Equal(t, 2, strings.Count(s.log(), "messages are held up"), "each is logged once")
		assert.Equal(t, 2, strings.Count(s.log(), "no longer held up"))
		pass(time.Hour)
	})
}

func TestASlowKeyIsReportedOnlyWhileItKeepsOthersOut(t *testing.T) {
	for count, reported := range map[int]bool{50: false, 300: true} {
		synctest.Test(t, func(t *testing.T) {
			s := (&service{handle: taking(time.Second)}).start(t)
			s.deliver(many(count, "a", driver.Envelope{Key: "a"})...)
			pass(11 * time.Second)
			if err := s.client.Health(t.Context()); reported {
				require.ErrorIs(t, err, brokers.ErrBusyKey)
				require.NotErrorIs(t, err, brokers.ErrStalled)
			} else {
				require.NoError(t, err)
			}
			pass(5 * time.Minute)
			assert.NoError(t, s.client.Health(t.Context()))
		})
	}
}

func TestAnIdleOrSteadyConsumerIsNotStalled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := (&service{handle: taking(50 * time.Second)}).start(t)
		pass(time.Hour)
		s.deliver(many(160, "slow", driver.Envelope{})...)
		pass(time.Hour)
		assert.NotContains(t, s.log(), "held up")
	})
}

func TestCallsThatHangAreReportedWhileOthersFinish(t *testing.T) {
	for hanging, stalled := range map[int]bool{1: false, 15: true} {
		synctest.Test(t, func(t *testing.T) {
			s := (&service{handle: func(msg *message.Message) error {
				if strings.HasPrefix(msg.UUID, "hung") {
					return awaitCancellation(msg)
				}
				return nil
			}}).start(t)
			s.deliver(many(hanging, "hung", driver.Envelope{})...)
			for range 62 {
				s.deliver(&fake.Delivery{Name: "healthy"})
				pass(time.Second)
			}
			assert.Equal(t, hanging, strings.Count(s.log(), "a handler call seems to hang"))
			assert.Contains(t, s.log(), "uuid=hung0")
			assert.Equal(t, stalled, errors.Is(s.client.Health(t.Context()), brokers.ErrStalled))
		})
	}
}

func TestAHandlerThatIsAlwaysSlowStopsBeingReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := (&service{handle: taking(3 * time.Minute)}).start(t)
		for i := range 100 {
			s.deliver(&fake.Delivery{Name: "slow"})
			pass(12 * time.Second)
			if i > 16 {
				require.NoError(t, s.client.Health(t.Context()))
			}
		}
		assert.Less(t, strings.Count(s.log(), "seems to hang"), 16)
		pass(time.Hour)
	})
}

func TestAHookThatHangsIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck := brokers.OnRetry(func(context.Context, deadletter.Letter) { time.Sleep(10 * time.Minute) })
		s := (&service{handle: fail}).start(t, stuck)
		s.deliver(&fake.Delivery{Name: "a"})
		pass(2 * time.Minute)
		assert.ErrorContains(t, s.client.Health(t.Context()), "or their hooks, have not ended")
		pass(10 * time.Minute)
	})
}

func TestTheTimeoutHoldsOutsideRetryToo(t *testing.T) {
	before := func(h message.NoPublishHandlerFunc) message.HandlerMiddleware {
		return func(next message.HandlerFunc) message.HandlerFunc {
			return func(msg *message.Message) ([]*message.Message, error) {
				if err := h(msg); err != nil {
					return nil, err
				}
				return next(msg)
			}
		}
	}
	for want, s := range map[string]*service{
		"timed out after 5m0s: context deadline exceeded": {handle: awaitCancellation, chain: []message.HandlerMiddleware{}},
		"timed out after 5m0s and ignored its context":    {handle: succeed, chain: []message.HandlerMiddleware{before(hangingOn("a")), middleware.Retry()}},
	} {
		synctest.Test(t, func(t *testing.T) {
			hung := &fake.Delivery{Name: "a"}
			s.start(t).deliver(hung)
			pass(5 * time.Minute)
			assert.Empty(t, hung.Settled.List())
			pass(3 * time.Second)
			assertSettled(t, fake.Retried, hung)
			assert.Contains(t, lastRecord(t, hung).Error, want)
			pass(time.Hour)
		})
	}
}

func TestEachImmediateRetryHasTheWholeTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &service{consumer: brokers.ConsumerConfig{Retry: brokers.RetryConfig{ImmediateRetries: new(2)}}}
		s.handle = func(*message.Message) error {
			if time.Sleep(4 * time.Minute); len(s.started.List()) < 3 {
				return fake.ErrBoom
			}
			return nil
		}
		slow := &fake.Delivery{Name: "a"}
		s.start(t).deliver(slow)
		pass(12 * time.Minute)
		assertSettled(t, fake.Acked, slow)
	})
}

func TestNoTimeoutLetsACallRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := (&service{consumer: brokers.ConsumerConfig{Timeout: brokers.NoTimeout}, handle: hangingOn("a")}).start(t)
		slow := &fake.Delivery{Name: "a"}
		s.deliver(slow)
		pass(59 * time.Minute)
		require.ErrorContains(t, s.client.Health(t.Context()), "there is no timeout")
		pass(time.Minute)
		assertSettled(t, fake.Acked, slow)
	})
}
