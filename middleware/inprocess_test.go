package middleware_test

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	watermill "github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/middleware"
	"github.com/mulligan/mulligan/retry"
)

var thrice = retry.Policy{MaxAttempts: 3, InitialDelay: time.Second, Multiplier: 2, MaxDelay: time.Hour}

func failing(*message.Message) error { return errBoom }

// outbox is a publisher that fails while it is down, and over its limit if it has one.
type outbox struct {
	limit  int
	down   atomic.Bool
	topics []string
	stored []*message.Message
}

func (o *outbox) Publish(topic string, msgs ...*message.Message) error {
	if size := len(msgs[0].Payload) + len(msgs[0].Metadata[deadletter.RecordHeader]); o.down.Load() || o.limit > 0 && size > o.limit {
		return errBoom
	}
	o.topics, o.stored = append(o.topics, topic), append(o.stored, msgs...)
	return msgs[0].Context().Err()
}

func (*outbox) Close() error { return nil }

func (o *outbox) onlyLetter(t *testing.T) deadletter.Letter {
	t.Helper()
	require.Len(t, o.stored, 1)
	letter, err := deadletter.FromMessage(o.stored[0])
	require.NoError(t, err)
	return letter
}

func inProcess(t *testing.T, cfg middleware.InProcessConfig, opts ...middleware.Option) message.HandlerMiddleware {
	t.Helper()
	cfg.Logger = slog.New(slog.DiscardHandler)
	mw, err := middleware.InProcess(cfg, opts...)
	require.NoError(t, err)
	return mw
}

func TestInProcessFollowsThePolicyAndWritesTheRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		channel := gochannel.NewGoChannel(gochannel.Config{}, nil)
		letters, err := channel.Subscribe(t.Context(), "orders-billing-dlq")
		require.NoError(t, err)
		router, err := message.NewRouter(message.RouterConfig{}, nil)
		require.NoError(t, err)

		start, calls := time.Now().UTC(), map[int]time.Duration{}
		router.AddConsumerHandler("billing", "orders", channel, func(msg *message.Message) error {
			calls[retry.Attempt(msg.Context())] = time.Since(start)
			assert.True(t, order().Equals(msg))
			vandalise(msg)
			return errBoom
		}).AddMiddleware(inProcess(t, middleware.InProcessConfig{Publisher: channel, Policy: thrice}))
		stopped := make(chan error)
		go func() { stopped <- router.Run(t.Context()) }()
		<-router.Running()

		require.NoError(t, channel.Publish("orders", order()))
		msg := <-letters
		msg.Ack()
		time.Sleep(time.Hour)
		require.NoError(t, router.Close())
		require.NoError(t, <-stopped)

		assert.Equal(t, map[int]time.Duration{1: 0, 2: time.Second, 3: 3 * time.Second}, calls)
		letter, err := deadletter.FromMessage(msg)
		require.NoError(t, err)
		assert.Equal(t,
			[]any{"orders", "billing", deadletter.ReasonExhausted, "boom", 3, start, start.Add(3 * time.Second)},
			[]any{letter.Topic, letter.Consumer, letter.Reason, letter.Error, letter.Attempts, letter.FirstFailedAt, letter.FailedAt})
		assert.NotEmpty(t, letter.ID)
		assert.Len(t, letter.History, 3)
		delete(msg.Metadata, deadletter.RecordHeader)
		assert.True(t, order().Equals(msg))
	})
}

func TestInProcessPassesOnTheOutputOfALateSuccess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out, start := new(outbox), time.Now()
		output, err := inProcess(t, middleware.InProcessConfig{Publisher: out})(func(msg *message.Message) ([]*message.Message, error) {
			if retry.Attempt(msg.Context()) < 5 {
				return nil, retry.After(errBoom, time.Hour)
			}
			return []*message.Message{order()}, nil
		})(order())
		require.NoError(t, err)
		assert.Len(t, output, 1)
		assert.Empty(t, out.stored)
		assert.Equal(t, 4*time.Hour, time.Since(start))
	})
}

func TestInProcessDeadLettersAClassifiedErrorAtOnce(t *testing.T) {
	out := new(outbox)
	cfg := middleware.InProcessConfig{Publisher: out, Consumer: "audit", DeadLetterTopic: "graveyard"}
	_, err := inProcess(t, cfg, middleware.WithClassifier(retry.PermanentIf(errBoom)))(consuming(failing))(order())
	require.NoError(t, err)
	letter := out.onlyLetter(t)
	assert.Equal(t, []any{"audit", deadletter.ReasonPermanent, 1}, []any{letter.Consumer, letter.Reason, letter.Attempts})
	assert.Equal(t, []string{"graveyard"}, out.topics)
}

func TestInProcessStartsANewRoundForALetterThatComesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := new(outbox)
		handler := inProcess(t, middleware.InProcessConfig{Publisher: out, Policy: thrice})(consuming(func(msg *message.Message) error {
			assert.NotContains(t, msg.Metadata, deadletter.RecordHeader)
			return errBoom
		}))
		_, err := handler(order())
		require.NoError(t, err)
		returned := out.stored[0]
		out.stored = nil

		_, err = handler(returned)
		require.NoError(t, err)
		letter := out.onlyLetter(t)
		assert.Equal(t, []int{3, 1, 6}, []int{letter.Attempts, letter.Redrives, len(letter.History)})
		assert.Contains(t, returned.Metadata, deadletter.RecordHeader, "the subscriber's own message was modified")
	})
}

func TestInProcessHoldsTheMessageUntilItsLetterIsStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := new(outbox)
		out.down.Store(true)
		time.AfterFunc(time.Hour, func() { out.down.Store(false) })
		_, err := inProcess(t, middleware.InProcessConfig{Publisher: out, Policy: thrice})(consuming(failing))(order())
		require.NoError(t, err)
		assert.Equal(t, 3, out.onlyLetter(t).Attempts)
	})
}

func TestInProcessNacksAtShutdownAndWritesNoLetter(t *testing.T) {
	for name, c := range map[string]struct {
		handle message.NoPublishHandlerFunc
		down   bool
	}{
		"in the handler":          {handle: func(msg *message.Message) error { return retry.Permanent(awaitCancellation(msg)) }},
		"in a wait":               {handle: func(*message.Message) error { return retry.After(errBoom, time.Hour) }},
		"with a write that fails": {handle: failing, down: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			out, msg, start := new(outbox), order(), time.Now()
			out.down.Store(c.down)
			ctx, stop := context.WithCancel(t.Context())
			time.AfterFunc(time.Minute, stop)
			msg.SetContext(ctx)

			_, err := inProcess(t, middleware.InProcessConfig{Publisher: out, Policy: thrice})(consuming(c.handle))(msg)
			assert.Error(t, err, name)
			assert.Empty(t, out.stored, name)
			assert.Equal(t, time.Minute, time.Since(start), name)
		})
	}
}

func TestInProcessTimesOutEachCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := new(outbox)
		_, err := inProcess(t, middleware.InProcessConfig{Publisher: out, Policy: thrice, Timeout: time.Minute})(consuming(awaitCancellation))(order())
		require.NoError(t, err)
		letter := out.onlyLetter(t)
		assert.Equal(t, 3, letter.Attempts)
		assert.Contains(t, letter.Error, "timed out after 1m0s")
	})
}

func TestInProcessHasATimeoutUnlessToldNotTo(t *testing.T) {
	for timeout, want := range map[time.Duration]time.Duration{0: 5 * time.Minute, middleware.NoTimeout: 0} {
		synctest.Test(t, func(t *testing.T) {
			var left time.Duration
			_, err := inProcess(t, middleware.InProcessConfig{Publisher: new(outbox), Timeout: timeout})(consuming(func(msg *message.Message) error {
				if deadline, ok := msg.Context().Deadline(); ok {
					left = time.Until(deadline)
				}
				return nil
			}))(order())
			require.NoError(t, err)
			assert.Equal(t, want, left)
		})
	}
}

func TestInProcessDeadLettersWhenAnOuterTimeoutEndsTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := new(outbox)
		handler := inProcess(t, middleware.InProcessConfig{Publisher: out, Policy: thrice})(consuming(failing))
		_, err := watermill.Timeout(2 * time.Second)(handler)(order())
		require.NoError(t, err)
		letter := out.onlyLetter(t)
		assert.Equal(t, []any{deadletter.ReasonExhausted, 2, time.Time{}}, []any{letter.Reason, letter.Attempts, letter.RetryAt})
	})
}

func TestInProcessRefusesABadConfig(t *testing.T) {
	for want, cfg := range map[string]middleware.InProcessConfig{
		"Publisher is nil":        {},
		"Timeout -1s is negative": {Publisher: new(outbox), Timeout: -time.Second},
		"Policy: multiplier":      {Publisher: new(outbox), Policy: retry.Policy{MaxAttempts: 3}},
	} {
		_, err := middleware.InProcess(cfg)
		assert.ErrorContains(t, err, want)
	}
}

func TestInProcessDeadLettersAMessageWithNoRoomForItsRecord(t *testing.T) {
	const limit = 1 << 20
	for room, wantErr := range map[int]error{400: nil, 0: deadletter.ErrNoRecord} {
		synctest.Test(t, func(t *testing.T) {
			out, payload := &outbox{limit: limit}, make([]byte, limit-room)
			_, err := inProcess(t, middleware.InProcessConfig{Publisher: out})(consuming(failing))(message.NewMessage("large", payload))
			require.NoError(t, err)
			require.Len(t, out.stored, 1)
			letter, err := deadletter.FromMessage(out.stored[0])
			assert.Equal(t, wantErr, err)
			assert.Len(t, letter.Payload, len(payload))
		})
	}
}

func TestInProcessNeverDeadLettersToItsOwnTopic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		channel, out := gochannel.NewGoChannel(gochannel.Config{}, nil), new(outbox)
		router, err := message.NewRouter(message.RouterConfig{}, nil)
		require.NoError(t, err)
		router.AddConsumerHandler("billing", "orders", channel, failing).
			AddMiddleware(inProcess(t, middleware.InProcessConfig{Publisher: out, DeadLetterTopic: "orders"}))
		stopped := make(chan error)
		go func() { stopped <- router.Run(t.Context()) }()
		<-router.Running()

		require.NoError(t, channel.Publish("orders", order()))
		time.Sleep(time.Hour)
		require.NoError(t, router.Close())
		require.NoError(t, <-stopped)
		assert.Equal(t, []string{"orders-billing-dlq"}, out.topics)
	})
}
