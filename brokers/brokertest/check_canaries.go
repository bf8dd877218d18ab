package brokertest

import (
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"

	"github.com/mulligan/mulligan/deadletter"
)

// A redrive sends a few letters first, and stops if those or later ones are not handled.
var canaryChecks = []check{
	restFollowsOnceTheCanariesAreHandled,
	canaryThatComesBackStopsTheRedrive,
	canaryTimesOutWithNoConsumer,
	redriveStopsWhenLaterLettersComeBack,
	canaryNeedsNoConfig,
}

func restFollowsOnceTheCanariesAreHandled(s *scenario) {
	op := s.openOperator()
	gate := make(chan struct{})
	s.start(func(*message.Message) error { s.block(gate); return nil })
	ids := op.addLetters("declined", 5)

	var sent atomic.Int64
	ended := make(chan error, 1)
	selection := op.selectAll()
	go func() {
		_, err := op.tryRedrive(s.Context(), selection, deadletter.RedriveOptions{
			Canaries: 2, CanaryTimeout: waitLimit, Progress: func(r deadletter.Result) { sent.Store(int64(r.Done)) },
		})
		ended <- err
	}()
	s.until("a canary to be called", func() bool { return len(s.all(called)) > 0 })
	s.waitQuietPeriod()
	assert.LessOrEqual(s, sent.Load(), int64(2), "the letters sent while the canaries were in the handler")

	close(gate)
	assert.NoError(s, <-ended)
	s.awaitSuccess(ids...)
	op.requireLetters(0, 0)
	assert.ElementsMatch(s, ids, s.all(called).ids())
	assert.False(s, s.logged("writes no receipts"))
}

func canaryThatComesBackStopsTheRedrive(s *scenario) {
	op := s.openOperator()
	s.start(fail)
	ids := op.addLetters("declined", 4)

	done, refusal := op.requireStoppedRedrive(deadletter.RedriveOptions{Canaries: 1, CanaryTimeout: waitLimit})
	assert.True(s, refusal.CameBack)
	assert.Contains(s, refusal.Detail, "attempt 1: declined")
	assert.Equal(s, 1, done)
	assert.ElementsMatch(s, ids, uuids(op.requireLetters(4, 1)))
	assert.Equal(s, upTo(1), s.all(called).attempts(), "a canary has one attempt")
}

func canaryTimesOutWithNoConsumer(s *scenario) {
	op := s.openOperator()
	ids := op.addLetters("declined", 3)

	done, refusal := op.requireStoppedRedrive(deadletter.RedriveOptions{Canaries: 1, CanaryTimeout: time.Second})
	assert.False(s, refusal.CameBack)
	assert.Equal(s, 1, done)
	left := uuids(op.requireLetters(2, 0))

	s.start(succeed)
	s.until("the canary to be handled after all", func() bool { return len(s.all(succeeded)) > 0 })
	assert.ElementsMatch(s, ids, append(left, s.all(succeeded).ids()...))
}

func redriveStopsWhenLaterLettersComeBack(s *scenario) {
	const total = 40
	s.setPolicy(2, 0)
	op := s.openOperator()
	s.start(func(msg *message.Message) error {
		if len(s.all(succeeded)) == 0 {
			return nil
		}
		return fail(msg)
	})
	op.addLetters("declined", total)

	done, refusal := op.requireStoppedRedrive(deadletter.RedriveOptions{Canaries: 1, CanaryTimeout: waitLimit, Rate: 2})
	assert.True(s, refusal.CameBack)
	assert.Contains(s, refusal.Detail, "attempt 2: declined", "a letter after the canaries has all its attempts")
	assert.Less(s, done, total)
	op.requireLetters(total-1, done-1)
}

func canaryNeedsNoConfig(s *scenario) {
	s.setPolicy(1, 0)
	op := s.openOperator().withoutConfig()
	s.start(func(msg *message.Message) error {
		if len(s.all(deadLettered)) < 2 {
			return fail(msg)
		}
		return nil
	})
	s.publish(keyed("a", "first"), keyed("b", "second"))
	op.requireLetters(2, 2)

	op.redrive(op.selectAll(), 2, deadletter.RedriveOptions{Canaries: 1, CanaryTimeout: waitLimit})
	s.awaitSuccess("first", "second")
	assert.True(s, s.logged("the canaries were handled"))
}
