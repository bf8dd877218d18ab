package brokertest

import (
	"fmt"
	"os"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/middleware"
	"github.com/mulligan/mulligan/retry"
)

// G1, every kind of failure ends, and G7, its dead letter explains itself.
var boundedChecks = []check{
	badMessageStepsAsideAndIsDeadLettered,
	permanentErrorGetsOneAttempt,
	immediateRetriesShareTheirAttempt,
	panicIsAFailedAttempt,
	timeoutIsAFailedAttempt,
	handlerThatIgnoresItsTimeoutIsAbandoned,
	nackIsAFailedAttempt,
	nackWithoutTheMiddlewareIsAFailedAttempt,
	unpublishedOutputIsAFailedAttempt,
}

func badMessageStepsAsideAndIsDeadLettered(s *scenario) {
	s.setPolicy(3, 2*time.Second)
	s.consumer.Concurrency = 1
	s.publish(order("1"), order("2"), order("3"))
	s.start(failing("2"))

	letter := s.requireExhausted("2", 3)
	calls, failures := s.all(called).of("2"), s.all(failed)
	require.Len(s, calls, 3)
	assert.ElementsMatch(s, []string{"1", "3"}, s.all(succeeded).ids())
	assert.True(s, s.await(succeeded, "3", 1).At.Before(calls[1].At), "3 finishes before the second attempt at 2")

	host, err := os.Hostname()
	require.NoError(s, err)
	assert.EqualValues(s, order("2").Payload, letter.Payload)
	assert.Equal(s, deadletter.RecordVersion, letter.Version)
	assert.NotEmpty(s, letter.ID)
	assert.NotEqual(s, "2", letter.ID)
	assert.Equal(s, s.topic, letter.Topic)
	assert.Equal(s, billing, letter.Consumer)
	assert.Equal(s, "attempt 3: declined", letter.Error)
	assert.Equal(s, "*errors.errorString", letter.ErrorType)
	assert.Equal(s, host, letter.Host)
	assert.NotZero(s, letter.Origin)
	assert.Zero(s, letter.Redrives)
	assert.Zero(s, letter.RetryAt)
	assert.Zero(s, letter.HistoryOmitted)
	assert.Empty(s, letter.Stack)
	assert.Empty(s, letter.Displaced)
	assert.False(s, letter.Truncated)

	if s.target.CountsReceives {
		failures = failures[2:]
	}
	require.Len(s, letter.History, len(failures))
	for i, failure := range failures {
		entry := letter.History[i]
		assert.Equal(s, failure.Attempt, entry.Attempt)
		assert.Equal(s, failure.Text, entry.Error)
		next := s.all(retried, deadLettered)[failure.Attempt-1]
		assert.WithinRange(s, entry.At, failure.At.Truncate(time.Millisecond), next.At)
	}
	assert.Equal(s, letter.History[0].At, letter.FirstFailedAt)
	assert.Equal(s, letter.History[len(failures)-1].At, letter.FailedAt)

	assert.Equal(s, []int{1, 2}, s.all(retried).attempts(), "the calls of OnRetry")
	for _, hook := range s.all(retried) {
		assert.Empty(s, hook.Record.Reason)
		assert.WithinDuration(s, hook.Record.FailedAt.Add(2*time.Second), hook.Record.RetryAt, time.Millisecond)
	}
	hook := s.await(deadLettered, "2", 1)
	assert.Len(s, s.all(deadLettered).ids(), 1, "the calls of OnDeadLetter")
	assert.Equal(s, letter.ID, hook.Record.ID)
	assert.Equal(s, letter.Payload, hook.Payload)
	assert.True(s, s.logged("dead-lettered", letter.ID, letter.Error), "the log tells of the dead letter")
}

func permanentErrorGetsOneAttempt(s *scenario) {
	s.consumer.Retry.ImmediateRetries = new(2)
	s.start(func(*message.Message) error { return fmt.Errorf("parse: %w", retry.Permanent(errDeclined)) })
	s.publish(order("1"))

	letter := s.deadLetter()
	assert.Equal(s, []int{1}, s.all(called).attempts())
	assert.Equal(s, deadletter.ReasonPermanent, letter.Reason)
	assert.Equal(s, 1, letter.Attempts)
	assert.Equal(s, "parse: declined", letter.Error)
	assert.Empty(s, s.all(retried).ids())
}

func immediateRetriesShareTheirAttempt(s *scenario) {
	s.setPolicy(2, 0)
	s.consumer.Retry.ImmediateRetries = new(2)
	s.start(fail)
	s.publish(order("1"))

	assert.Equal(s, 2, s.deadLetter().Attempts)
	assert.Equal(s, []int{1, 1, 1, 2, 2, 2}, s.all(called).attempts())
	assert.Equal(s, []int{1}, s.all(retried).attempts())
	record := s.await(retried, "1", 1).Record
	assert.False(s, record.RetryAt.After(record.FailedAt), "no delay is due at once, or a broker would round it up")
}

func panicIsAFailedAttempt(s *scenario) {
	s.start(panicking)
	s.publish(order("1"))

	letter := s.requireExhausted("1", 3)
	assert.Equal(s, "panic: out of stock", letter.Error)
	assert.Equal(s, "panic", letter.ErrorType)
	assert.Contains(s, letter.Stack, "brokertest.panicking")
}

func panicking(*message.Message) error { panic("out of stock") }

func timeoutIsAFailedAttempt(s *scenario) {
	s.consumer.Timeout = 100 * time.Millisecond
	s.start(waitForCancel)
	s.publish(order("1"))

	assert.Contains(s, s.requireExhausted("1", 3).Error, "timed out after 100ms")
}

func handlerThatIgnoresItsTimeoutIsAbandoned(s *scenario) {
	s.setPolicy(2, 0)
	s.consumer.Timeout, s.consumer.Concurrency = 100*time.Millisecond, 1
	s.start(func(*message.Message) error {
		s.block(nil)
		return nil
	})
	s.publish(order("1"))

	assert.Contains(s, s.requireExhausted("1", 2).Error, "abandoned")
}

func nackIsAFailedAttempt(s *scenario) {
	s.start(nack)
	s.publish(order("1"))

	assert.Contains(s, s.requireExhausted("1", 3).Error, "nacked")
}

func nackWithoutTheMiddlewareIsAFailedAttempt(s *scenario) {
	s.startUnder(nack)
	s.publish(order("1"))

	assert.Contains(s, s.requireExhausted("1", 3).Error, "nacked")
}

func nack(msg *message.Message) error {
	msg.Nack()
	return nil
}

func unpublishedOutputIsAFailedAttempt(s *scenario) {
	s.setPolicy(2, 0)
	output := s.tooLarge()
	s.startUnder(succeed, middleware.Retry(), func(h message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			_, err := h(msg)
			return []*message.Message{output}, err
		}
	})
	s.publish(order("1"))

	assert.Contains(s, s.requireExhausted("1", 2).Error, `could not publish the handler's output: publish to "`+s.topic+`-out" on broker main: `)
}
