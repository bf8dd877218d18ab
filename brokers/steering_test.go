package brokers_test

import (
	"errors"
	"io"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/internal/fake"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/retry"
)

func (s *service) pause(length time.Duration) {
	_, err := s.client.Pause(s.Context(), "billing", length, "ana", "")
	require.NoError(s, err)
	s.pass(0)
}

func (s *service) retryNow(filter deadletter.Filter) {
	s.pass(time.Second)
	waiting, err := s.client.Waiting("billing")
	require.NoError(s, err)
	require.NoError(s, waiting.RetryNow(s.Context(), filter))
	s.pass(time.Second)
}

func TestAPauseSpendsNothingWhateverElseIsSet(t *testing.T) {
	for _, keys := range []string{"", "ordering: strict,", "outage: {max_pause: 1h},", "rate_limit: 1/s,", "timeout: 5s, concurrency: 1,"} {
		t.Run(keys, func(t *testing.T) {
			inBubble(t, func(s *service) {
				var attempts fake.Journal[int]
				s.start(billingWith(keys+"retry: {max_attempts: 1}"), func(msg *message.Message) error {
					attempts.Add(retry.Attempt(msg.Context()))
					time.Sleep(time.Second)
					return msg.Context().Err()
				})
				s.publish(named(10, "a/")...)
				s.pause(brokers.LongestPause)
				s.pass(time.Hour)
				assert.Len(s, attempts.List(), 1)
				assert.ErrorIs(s, s.client.Health(s.Context()), brokers.ErrPaused)
				assert.NotErrorIs(s, s.client.Health(s.Context()), brokers.ErrStalled)
				assert.NoError(s, s.client.Ready(s.Context()))

				s.pause(time.Minute)
				s.pass(2 * time.Minute)
				assert.Equal(s, []int{1, 1, 1, 1, 1, 1, 1, 1, 1, 1}, attempts.List())
				assert.Empty(s, s.letters.List())
				assert.NoError(s, s.client.Health(s.Context()))
			})
		})
	}
}

func TestAnOrderToRetryNowEndsOneWaitOfEachMessage(t *testing.T) {
	for name, failure := range map[string]error{"failed": errDeclined, "deferred": retry.Defer(errDeclined, time.Hour)} {
		for _, ordering := range []string{"key", "strict"} {
			t.Run(name+"/"+ordering, func(t *testing.T) {
				inBubble(t, func(s *service) {
					var calls atomic.Int32
					s.start(billingWith("ordering: "+ordering+", retry: {delays: [1h, 1h, 1h]}"), func(*message.Message) error {
						calls.Add(1)
						return failure
					})
					s.publish("a/1")
					s.retryNow(deadletter.Filter{Keys: []string{"b"}})
					assert.EqualValues(s, 1, calls.Load())
					s.retryNow(deadletter.Filter{Keys: []string{"a"}, Until: time.Now().Add(time.Hour)}) // by a clock that is ahead
					s.pass(59 * time.Minute)
					assert.EqualValues(s, 2, calls.Load())
				})
			})
		}
	}
}

func TestRetriesMadeDueDuringAPauseRunWhenItEnds(t *testing.T) {
	inBubble(t, func(s *service) {
		s.drivers = append(s.drivers, brokers.WithVersion(" v1.8.2\n"))
		s.start(billingWith("retry: {delays: [1d]}"), func(*message.Message) error { return errDeclined })
		s.publish("1")
		s.pause(time.Hour)
		s.retryNow(deadletter.Filter{Builds: []string{"v1.8.2"}})
		assert.Empty(s, s.letters.List())
		s.pass(time.Hour)
		letter := s.onlyLetter()
		assert.Equal(s, 2, letter.Attempts)
		assert.Equal(s, "v1.8.2", letter.Build)
	})
}

func TestAPauseDoesNotUseUpTheWaitForAnOutage(t *testing.T) {
	inBubble(t, func(s *service) {
		s.start(billingWith("outage: {max_pause: 10m}, retry: {delays: [1s]}"), func(*message.Message) error { return errDeclined })
		s.publish(named(100, "")...)
		s.pass(time.Minute)
		s.pause(time.Hour)
		s.pass(time.Hour + 9*time.Minute)
		assert.Empty(s, s.letters.List())
		s.pass(5 * time.Minute)
		assert.Len(s, s.letters.List(), 100)
	})
}

func TestALetterThatFailsAsBeforeIsARelapseThoughItHasAttemptsLeft(t *testing.T) {
	for failure, fate := range map[error]deadletter.Fate{errDeclined: deadletter.FateRelapsed, io.ErrUnexpectedEOF: deadletter.FateRecovered} {
		inBubble(t, func(s *service) {
			s.start(billingWith("retry: {delays: [1h]}"), func(msg *message.Message) error {
				switch {
				case retry.InfoFrom(msg.Context()).Redrives == 0:
					return retry.Permanent(errDeclined)
				case msg.UUID == "a/4":
					return failure
				}
				return nil
			})
			for _, name := range named(30, "a/") {
				s.publish(name)
			}
			queue, err := s.client.DeadLetters("billing")
			require.NoError(s, err)
			recovery, err := deadletter.PlanRecovery(s.Context(), queue, deadletter.RecoverOptions{Logger: slog.New(slog.DiscardHandler)})
			require.NoError(s, err)
			err = recovery.Run(s.Context(), queue)
			assert.Equal(s, fate == deadletter.FateRelapsed, errors.Is(err, deadletter.ErrStillFailing))
			assert.Equal(s, fate, recovery.Groups[0].Fate)
			assert.Equal(s, new(1), s.stats().Waiting)
		})
	}
}
