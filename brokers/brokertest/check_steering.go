package brokertest

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
)

var steeringChecks = []check{
	pauseReachesEveryProcessAndSpendsNothing,
	pauseEndsByItself,
	damagedNoteIsIgnored,
	waitingShowsEachRetryAndMovesNone,
	retryFallsDueWhileItIsLookedAt,
	retryNowRunsTheChosenOnceWithTheirCounts,
	retryNowReachesAProcessThatStartsLater,
	recoveryRedrivesOnlyWhatPasses,
}

func (s *scenario) awaitPaused(svc *service, paused bool) {
	s.Helper()
	s.poll(fmt.Sprint("paused to be ", paused), func() error {
		if err := svc.health(); errors.Is(err, brokers.ErrPaused) != paused {
			return fmt.Errorf("health is %v", err) //nolint:errorlint // it may be nil
		}
		return nil
	})
}

func pauseReachesEveryProcessAndSpendsNothing(s *scenario) {
	s.setPolicy(1, 0)
	op, gate := s.openOperator(), make(chan struct{})
	handle := func(msg *message.Message) error {
		s.block(gate)
		return msg.Context().Err()
	}
	first := s.start(handle)
	s.publish(keyed("a", "running"), keyed("a", "behind"))
	s.until("a call", func() bool { return len(s.all(called)) > 0 })

	_, err := op.client.Pause(s.Context(), billing, time.Hour, "ana", "bad release")
	require.NoError(s, err)
	s.awaitPaused(first, true)
	assert.ErrorContains(s, first.health(), "bad release")
	close(gate)
	s.until("the call to finish", func() bool { return len(s.all(succeeded)) > 0 })
	later := orders("later", 5)
	s.publish(later...)
	second := s.start(handle)
	assert.ErrorIs(s, second.health(), brokers.ErrPaused)
	s.waitQuietPeriod()
	assert.Len(s, s.all(called).ids(), 1)
	stats, err := op.client.Stats(s.Context(), billing)
	require.NoError(s, err)
	require.NotNil(s, stats.Paused)
	assert.Equal(s, "ana", stats.Paused.By)

	require.NoError(s, op.client.Resume(s.Context(), billing))
	s.awaitAll(later)
	s.awaitSuccess("running", "behind")
	assert.Empty(s, s.all(failed, deadLettered).ids())
	assert.False(s, s.logged("suspect"))
}

func pauseEndsByItself(s *scenario) {
	pause, err := s.openOperator().client.Pause(s.Context(), billing, 5*time.Second, "ana", "")
	require.NoError(s, err)
	s.publish(order("1"))
	s.start(succeed)
	assert.False(s, s.await(called, "1", 1).At.Before(pause.Until))
}

func damagedNoteIsIgnored(s *scenario) {
	op := s.openOperator()
	route := driver.Route{Base: s.topic + "-" + billing, DeadLetterQueue: op.Name(), Queue: s.topic + "-" + billing}
	notes := map[string][]byte{"pause": []byte(strings.Repeat("\xff", 600)), "other": []byte("{}")}
	require.NoError(s, op.broker.(driver.Controller).WriteNotes(s.Context(), route, notes))
	read, err := op.broker.(driver.Controller).ReadNotes(s.Context(), route)
	require.NoError(s, err)
	assert.Equal(s, notes, read.Values)

	s.start(succeed)
	s.publish(order("1"))
	s.awaitSuccess("1")
	s.awaitLog("ignoring a control note", "pause")
}

// leaveWaiting has the first attempt of each message fail, with the part of its id before any hyphen for the error.
func (s *scenario) leaveWaiting(delay time.Duration, msgs message.Messages) *service {
	s.Helper()
	s.setPolicy(3, delay)
	svc := s.start(failOnceByID)
	s.publish(msgs...)
	for _, msg := range msgs {
		s.await(retried, msg.UUID, 1)
	}
	return svc
}

func failOnceByID(msg *message.Message) error {
	if cause, _, _ := strings.Cut(msg.UUID, "-"); attemptOf(msg) == 1 {
		return errors.New(cause)
	}
	return nil
}

func (op *operator) waiting() *brokers.WaitingRetries {
	waiting, err := op.client.Waiting(billing)
	require.NoError(op.s, err)
	return waiting
}

func waitingShowsEachRetryAndMovesNone(s *scenario) {
	const count, looks = 30, 3
	op, msgs := s.openOperator(), orders("timeout-", count)
	for _, msg := range msgs {
		brokers.SetKey(msg, msg.UUID)
	}
	s.leaveWaiting(time.Hour, msgs)
	for range looks {
		s.poll("every retry to be seen", func() error {
			var ids []string
			coverage, err := deadletter.Walk(s.Context(), op.waiting(), deadletter.Filter{}, func(l deadletter.Letter) error {
				ids = append(ids, l.Header(deadletter.UUIDHeader))
				assert.Equal(s, []any{"timeout", 1}, []any{l.Error, l.Attempts})
				assert.WithinDuration(s, time.Now().Add(time.Hour), l.RetryAt, 5*time.Minute)
				return nil
			})
			switch {
			case err != nil:
				return err
			case s.target.HidesRetries && coverage.Shortfall != "" && (coverage.Size >= count || s.target.CountsReceives):
			case len(ids) != count:
				return fmt.Errorf("%d were, with %+v", len(ids), coverage)
			}
			return nil
		})
	}
	assert.Empty(s, s.all(succeeded).ids())
}

func retryFallsDueWhileItIsLookedAt(s *scenario) {
	op, msgs := s.openOperator(), orders("timeout-", 3)
	s.leaveWaiting(5*time.Second, msgs)
	cursor, err := op.waiting().Scan(s.Context(), deadletter.ReadOnly)
	require.NoError(s, err)
	_, _ = cursor.Next(s.Context()) // a slow machine has none left to show
	s.awaitAll(msgs)
	require.NoError(s, cursor.Close(s.Context()))
	s.waitQuietPeriod()
	if !s.target.Duplicates {
		assert.Len(s, s.all(succeeded), len(msgs))
	}
}

func retryNowRunsTheChosenOnceWithTheirCounts(s *scenario) {
	if s.target.HidesRetries {
		s.Skip("a retry cannot be reached before its hop ends")
	}
	op, chosen := s.openOperator(), orders("timeout-", 20)
	s.leaveWaiting(time.Hour, append(orders("declined-", 10), chosen...))
	require.NoError(s, op.waiting().RetryNow(s.Context(), deadletter.Filter{Error: "TIMEOUT"}))

	s.awaitAll(chosen)
	s.waitQuietPeriod()
	assert.ElementsMatch(s, chosen.IDs(), s.all(succeeded).ids())
	for _, attempt := range s.all(succeeded).attempts() {
		assert.Equal(s, 2, attempt)
	}
	s.poll("the others to go on waiting", func() error {
		groups, _, err := deadletter.Groups(s.Context(), op.waiting(), deadletter.Filter{})
		if err == nil && (len(groups) != 1 || groups[0].Count != 10) {
			err = fmt.Errorf("there are %+v", groups)
		}
		return err
	})
}

func retryNowReachesAProcessThatStartsLater(s *scenario) {
	if s.target.HidesRetries {
		s.Skip("a retry cannot be reached before its hop ends")
	}
	op, msgs := s.openOperator(), orders("timeout-", 3)
	s.leaveWaiting(time.Hour, msgs).stop()
	require.NoError(s, op.waiting().RetryNow(s.Context(), deadletter.Filter{}))

	s.start(fail)
	for _, msg := range msgs {
		s.await(retried, msg.UUID, 2)
	}
	s.waitQuietPeriod()
	assert.Len(s, s.all(called), 2*len(msgs), "a later failure waits as usual")
}

func recoveryRedrivesOnlyWhatPasses(s *scenario) {
	s.setPolicy(1, 0)
	var fixed atomic.Bool
	op, mended := s.openOperator(), orders("timeout-", 8)
	s.start(func(msg *message.Message) error {
		if fixed.Load() && strings.HasPrefix(msg.UUID, "timeout") {
			return nil
		}
		return failOnceByID(msg)
	})
	s.publish(append(orders("declined-", 5), mended...)...)
	op.requireLetters(13, 13)
	fixed.Store(true)

	recovery, err := deadletter.PlanRecovery(s.Context(), op, deadletter.RecoverOptions{Canaries: 2, CanaryTimeout: waitLimit})
	require.NoError(s, err)
	require.ErrorIs(s, recovery.Run(s.Context(), op), deadletter.ErrStillFailing)
	var fates []string
	for _, g := range recovery.Groups {
		fates = append(fates, fmt.Sprint(g.Pattern, " ", g.Fate, " ", g.Sent))
	}
	assert.Equal(s, []string{"timeout recovered 8", "declined failing 2"}, fates)
	s.awaitAll(mended)
	op.requireLetters(5, 15)
}
