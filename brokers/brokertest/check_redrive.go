package brokertest

import (
	"context"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
)

// G2, G4, G6 and G8, through a redrive.
var redriveChecks = []check{
	redriveGivesFreshAttemptsAndKeepsHistoryAndKey,
	redriveReachesOnlyTheConsumerThatFailed,
	redriveMovesOnlyWhatWasShown,
	redriveKeepsItsRateAndSurvivesAnInterrupt,
	redriveEndsAlthoughEveryLetterFailsAgain,
}

func redriveGivesFreshAttemptsAndKeepsHistoryAndKey(s *scenario) {
	op := s.openOperator()
	s.start(fail)
	sent := keyed("order-17", "stubborn")
	sent.Metadata.Set("tenant", "acme")
	s.publish(sent)
	first := op.requireLetters(1, 1)[0]
	assert.Equal(s, "order-17", string(first.Key))

	op.redrive(op.selectAll(), 1, deadletter.RedriveOptions{})
	again := op.requireLetters(1, 2)[0]
	assert.Equal(s, slices.Concat(upTo(3), upTo(3)), s.all(called).attempts())
	for _, call := range s.all(called) {
		assert.Equal(s, sent.Metadata, call.Metadata)
		assert.Equal(s, string(sent.Payload), string(call.Payload))
	}
	assert.Equal(s, first.Message, again.Message)
	assert.Equal(s, deadletter.ReasonExhausted, again.Reason)
	assert.Equal(s, 3, again.Attempts)
	assert.Equal(s, 1, again.Redrives)
	assert.Equal(s, first.FirstFailedAt, again.FirstFailedAt)
	require.Len(s, again.History, 2*len(first.History))
	assert.Equal(s, first.History, again.History[:len(first.History)])
	assert.Equal(s, 1, again.History[len(first.History)].Redrives)
}

func redriveReachesOnlyTheConsumerThatFailed(s *scenario) {
	const email = "email"
	if !s.target.OneConsumer {
		s.consumers = []string{billing, email}
	}
	s.setPolicy(1, 0)
	op := s.openOperator()
	s.start(func(msg *message.Message) error {
		if message.HandlerNameFromCtx(msg.Context()) == billing && len(s.all(deadLettered)) == 0 {
			return fail(msg)
		}
		return nil
	})
	s.publish(order("once"))
	op.requireLetters(1, 1)

	op.redrive(op.selectAll(), 1, deadletter.RedriveOptions{})
	s.await(succeeded, "once", len(s.consumers))
	s.waitQuietPeriod()
	assert.Len(s, s.all(called).by(billing), 2)
	assert.Len(s, s.all(called).by(email), len(s.consumers)-1)
	assert.False(s, s.logged("every consumer of"), "no warning is due")
	op.requireLetters(0, 1)
}

func redriveMovesOnlyWhatWasShown(s *scenario) {
	op := s.openOperator()
	s.start(succeed)
	others, shown := op.addLetters("timeout", 2), op.addLetters("declined", 3)

	selection := op.selectBy(deadletter.Filter{Error: "declined"}, 3)
	late := op.addLetters("declined-later", 2)
	op.redrive(selection, 3, deadletter.RedriveOptions{})
	s.awaitSuccess(shown...)
	assert.ElementsMatch(s, slices.Concat(others, late), uuids(op.requireLetters(4, 0)))
	assert.ElementsMatch(s, shown, s.all(called).ids())
}

func redriveKeepsItsRateAndSurvivesAnInterrupt(s *scenario) {
	const total, rate = 30, 10
	op := s.openOperator()
	s.start(succeed)
	ids := op.addLetters("declined", total)

	ctx, interrupt := context.WithCancel(s.Context())
	defer interrupt()
	var reached time.Time
	selection := op.selectAll()
	began := time.Now()
	result, err := op.tryRedrive(ctx, selection, deadletter.RedriveOptions{Rate: rate, Progress: func(r deadletter.Result) {
		if r.Done > rate && reached.IsZero() {
			reached = time.Now()
			interrupt()
		}
	}})
	require.ErrorIs(s, err, context.Canceled)
	assert.GreaterOrEqual(s, reached.Sub(began), time.Second, "the time for one letter more than the rate")
	require.Less(s, result.Done, total)

	op.redrive(op.selectAll(), total-result.Done, deadletter.RedriveOptions{})
	s.awaitSuccess(ids...)
	op.requireLetters(0, 0)
	assert.ElementsMatch(s, ids, s.all(called).ids(), "an interrupt sends nothing twice")
}

func redriveEndsAlthoughEveryLetterFailsAgain(s *scenario) {
	const total = 12
	s.setPolicy(1, 0)
	op := s.openOperator()
	s.start(fail)
	ids := op.addLetters("declined", total)

	// The rate lets the first come back before the last has gone.
	op.redrive(op.selectAll(), total, deadletter.RedriveOptions{Rate: 8})
	for _, letter := range op.requireLetters(total, total) {
		assert.Equal(s, 1, letter.Redrives)
	}
	assert.ElementsMatch(s, ids, s.all(called).ids())
}
