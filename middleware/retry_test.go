package middleware_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	watermill "github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/internal/attempt"
	"github.com/mulligan/mulligan/middleware"
	"github.com/mulligan/mulligan/retry"
)

var (
	errBoom     = errors.New("boom")
	threeCalls  = attempt.Rules{Policy: retry.Policy{ImmediateRetries: 2}}
	withTimeout = attempt.Rules{Timeout: time.Minute}
)

func order() *message.Message {
	msg := message.NewMessage("uuid-1", []byte("payload"))
	msg.Metadata.Set("tenant", "acme")
	return msg
}

func consuming(handle message.NoPublishHandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) { return nil, handle(msg) }
}

func vandalise(msg *message.Message) {
	msg.Payload[0], msg.UUID = 'X', "changed"
	msg.Metadata.Set("tenant", "changed")
	msg.Nack()
}

func awaitCancellation(msg *message.Message) error {
	<-msg.Context().Done()
	return msg.Context().Err()
}

// deliver plays the subscriber, and returns the result of the attempt.
func deliver(ctx context.Context, t *testing.T, rules attempt.Rules, handler message.HandlerFunc) ([]*message.Message, error) {
	t.Helper()
	handle, msg := &attempt.Handle{Context: ctx, Rules: &rules}, order()
	msg.SetContext(handle)
	output, err := handler(msg)
	require.NoError(t, err, "the router must see a success")
	return output, handle.Result(msg.Ack())
}

func try(t *testing.T, rules attempt.Rules, handle message.NoPublishHandlerFunc, opts ...middleware.Option) error {
	t.Helper()
	_, err := deliver(t.Context(), t, rules, middleware.Retry(opts...)(consuming(handle)))
	return err
}

func TestImmediateRetriesEachSeeAPristineMessage(t *testing.T) {
	calls := 0
	err := try(t, threeCalls, func(msg *message.Message) error {
		calls++
		assert.True(t, order().Equals(msg), "call %d", calls)
		assert.Equal(t, 1, retry.Attempt(msg.Context()))
		vandalise(msg)
		return fmt.Errorf("call %d", calls)
	})
	assert.EqualError(t, err, "call 3")
}

func TestImmediateRetriesEndAtASuccessOrAMarkedError(t *testing.T) {
	for _, second := range []error{nil, retry.Permanent(errBoom), retry.After(errBoom, time.Second)} {
		results := []error{errBoom, second, io.EOF}
		assert.Equal(t, second, try(t, threeCalls, func(*message.Message) (err error) {
			err, results = results[0], results[1:]
			return err
		}))
	}
}

func TestImmediateRetriesEndAtShutdown(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	calls := 0
	_, err := deliver(ctx, t, threeCalls, middleware.Retry()(consuming(func(*message.Message) error {
		calls++
		stop()
		return errBoom
	})))
	assert.ErrorIs(t, err, errBoom)
	assert.Equal(t, 1, calls)
}

func TestANackFailsAndAnErrorOutranksAnAck(t *testing.T) {
	assert.ErrorIs(t, try(t, attempt.Rules{}, func(msg *message.Message) error { msg.Nack(); return nil }), attempt.ErrNacked)
	assert.ErrorIs(t, try(t, attempt.Rules{}, func(msg *message.Message) error { msg.Ack(); return errBoom }), errBoom)
}

func TestOutputIsPassedOnOnlyAfterASuccessAndWithALiveContext(t *testing.T) {
	for _, rules := range []attempt.Rules{{}, withTimeout} {
		echo := func(err error) message.HandlerFunc {
			return middleware.Retry()(func(msg *message.Message) ([]*message.Message, error) { return []*message.Message{msg}, err })
		}
		output, err := deliver(t.Context(), t, rules, echo(nil))
		require.NoError(t, err)
		require.Len(t, output, 1)
		assert.NoError(t, output[0].Context().Err())

		output, err = deliver(t.Context(), t, rules, echo(errBoom))
		assert.ErrorIs(t, err, errBoom)
		assert.Empty(t, output)
	}
}

func TestAPanicIsAFailedAttempt(t *testing.T) {
	for _, rules := range []attempt.Rules{{}, withTimeout} {
		assert.EqualError(t, try(t, rules, func(*message.Message) error { panic("oh no") }), "panic: oh no")
	}
}

func TestATypedNilErrorIsAFailedAttempt(t *testing.T) {
	for _, rules := range []attempt.Rules{{}, threeCalls, withTimeout} {
		err := try(t, rules, func(*message.Message) error { return (*fs.PathError)(nil) })
		require.Error(t, err)
		assert.False(t, retry.IsPermanent(err))
	}
}

func TestEachCallHasATimeoutOfItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		err := try(t, attempt.Rules{Policy: threeCalls.Policy, Timeout: time.Minute}, awaitCancellation)
		assert.EqualError(t, err, "the handler timed out after 1m0s: context deadline exceeded")
		assert.Equal(t, 3*time.Minute, time.Since(start))
	})
}

func TestASuccessJustAfterTheTimeoutCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		assert.NoError(t, try(t, withTimeout, func(*message.Message) error {
			time.Sleep(time.Minute + time.Second/2)
			return nil
		}))
	})
}

func TestAHandlerThatIgnoresItsTimeoutIsAbandonedAndNotCalledAgainAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, stuck := time.Now(), make(chan struct{})
		defer close(stuck)
		err := try(t, attempt.Rules{Policy: threeCalls.Policy, Timeout: time.Minute}, func(*message.Message) error {
			<-stuck
			return nil
		})
		assert.ErrorContains(t, err, "abandoned")
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, time.Minute+time.Second, time.Since(start))
	})
}

func TestOverlappingCallsAreEachAbandonedOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck := make(chan struct{})
		defer close(stuck)
		handler := middleware.Retry()(consuming(func(*message.Message) error { <-stuck; return nil }))
		var calls sync.WaitGroup
		for _, timeout := range []time.Duration{time.Hour, time.Minute, time.Minute, time.Second, time.Hour} {
			calls.Go(func() {
				start := time.Now()
				_, err := deliver(t.Context(), t, attempt.Rules{Timeout: timeout}, handler)
				assert.ErrorContains(t, err, "abandoned")
				assert.Equal(t, timeout+time.Second, time.Since(start))
			})
			time.Sleep(7 * time.Second)
		}
		calls.Wait()
	})
}

func TestACallsContextIsRightHoweverLateItIsFirstAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var kept context.Context
		require.NoError(t, try(t, withTimeout, func(msg *message.Message) error { kept = msg.Context(); return nil }))
		require.ErrorIs(t, kept.Err(), context.Canceled, "it ends with the call")

		start := time.Now()
		assert.NoError(t, try(t, withTimeout, func(msg *message.Message) error {
			time.Sleep(time.Minute)
			derived, cancel := context.WithCancel(msg.Context())
			defer cancel()
			assert.ErrorIs(t, context.Cause(derived), context.DeadlineExceeded)
			deadline, _ := derived.Deadline()
			assert.Equal(t, time.Minute, deadline.Sub(start))
			assert.Equal(t, 1, retry.Attempt(derived))
			return nil
		}))
	})
}

func TestAbandonedCallsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck := make(chan struct{})
		handler := middleware.Retry()(consuming(func(*message.Message) error { <-stuck; return nil }))
		for range 1000 {
			_, err := deliver(t.Context(), t, withTimeout, handler)
			require.ErrorContains(t, err, "abandoned")
		}
		start := time.Now()
		time.AfterFunc(time.Hour, func() { close(stuck) })
		_, _ = deliver(t.Context(), t, withTimeout, handler)
		assert.Equal(t, time.Hour, time.Since(start), "the call past the limit keeps its worker")
	})
}

func TestWatermillsTimeoutWorksOnEitherSide(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		timeout, handler := watermill.Timeout(time.Minute), consuming(awaitCancellation)
		for want, chain := range map[time.Duration]message.HandlerFunc{
			time.Minute:     timeout(middleware.Retry()(handler)),
			3 * time.Minute: middleware.Retry()(timeout(handler)),
		} {
			start := time.Now()
			_, err := deliver(t.Context(), t, threeCalls, chain)
			assert.ErrorIs(t, err, context.DeadlineExceeded)
			assert.Equal(t, want, time.Since(start))
		}
	})
}

func TestClassifiersAreAskedInOrderBeforeAnyImmediateRetry(t *testing.T) {
	calls := 0
	err := try(t, threeCalls, func(*message.Message) error { calls++; return errBoom },
		middleware.WithClassifier(retry.PermanentIf(io.EOF)),
		middleware.WithClassifier(func(err error) error { return retry.After(err, time.Hour) }),
		middleware.WithClassifier(retry.PermanentIf(errBoom)))
	assert.Equal(t, retry.Decision{Delay: time.Hour}, retry.DefaultPolicy().Decide(1, err))
	assert.Equal(t, 1, calls)
}

func TestAPanickingClassifierIsAFailedAttempt(t *testing.T) {
	err := try(t, attempt.Rules{}, func(*message.Message) error { return errBoom },
		middleware.WithClassifier(func(error) error { panic("oh no") }))
	assert.EqualError(t, err, "panic: oh no")
}

func TestRetryRefusesAForeignSubscriber(t *testing.T) {
	_, err := middleware.Retry()(consuming(func(*message.Message) error {
		t.Error("the handler was called")
		return nil
	}))(order())
	assert.ErrorIs(t, err, middleware.ErrForeignSubscriber)
	assert.ErrorContains(t, err, "middleware.InProcess")
}

func TestHandlerThatExitsItsGoroutineFailsTheAttempt(t *testing.T) {
	handle, msg := &attempt.Handle{Context: t.Context(), Rules: new(attempt.Rules)}, order()
	msg.SetContext(handle)
	go func() {
		_, _ = middleware.Retry()(consuming(func(*message.Message) error {
			runtime.Goexit()
			return nil
		}))(msg)
	}()
	<-msg.Nacked()
	assert.ErrorContains(t, handle.Result(false), "exited without returning")
}
