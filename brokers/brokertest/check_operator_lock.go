package brokertest

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
)

// A consumer has one change at a time, across processes.
var lockChecks = []check{
	twoRedrivesAtOnceSendEachLetterOnce,
	secondChangeWaitsAndAScanDoesNot,
	killedOperatorBlocksTheNextForUnderAMinute,
}

func twoRedrivesAtOnceSendEachLetterOnce(s *scenario) {
	const total = 20
	first := s.openOperator()
	operators := []*operator{first, s.openOperator()}
	ids := first.addLetters("declined", total)
	selections := mapSlice(operators, func(op *operator) *deadletter.Selection {
		return op.selectBy(deadletter.Filter{Error: "declined"}, total)
	})
	s.start(succeed)

	var results [2]deadletter.Result
	var errs [2]error
	var redrives sync.WaitGroup
	for i, op := range operators {
		redrives.Go(func() {
			results[i], errs[i] = op.tryRedrive(s.Context(), selections[i], deadletter.RedriveOptions{Rate: total})
		})
	}
	redrives.Wait()
	assert.ElementsMatch(s, []int{0, total}, []int{results[0].Done, results[1].Done})
	assert.ErrorIs(s, errors.Join(errs[:]...), deadletter.ErrIncomplete)
	s.awaitSuccess(ids...)
	s.waitQuietPeriod()
	assert.ElementsMatch(s, ids, s.all(called).ids())
}

// requireBusy requires that a change cannot begin.
func (op *operator) requireBusy() {
	op.s.Helper()
	ctx, cancel := context.WithTimeout(op.s.Context(), 4*quietPeriod)
	defer cancel()
	_, err := deadletter.SelectAll(ctx, op)
	require.ErrorIs(op.s, err, deadletter.ErrBusy)
}

func secondChangeWaitsAndAScanDoesNot(s *scenario) {
	op := s.openOperator()
	other := op.withoutConfig()
	op.addLetters("declined", 2)

	locking := op.selectAll()
	other.requireBusy()
	other.requireLetters(2, 0)
	require.NoError(s, locking.Close(s.Context()))
	result, err := deadletter.Purge(s.Context(), other.selectAll(), nil)
	require.NoError(s, err)
	assert.Equal(s, 2, result.Done)
}

func killedOperatorBlocksTheNextForUnderAMinute(s *scenario) {
	s.prepareForCrashes()
	const locked = "the operator has the lock"
	victim := s.role("operator", func() {
		s.openOperator().selectAll()
		s.add(event{Kind: logLine, Text: locked})
	})
	op := s.openOperator()
	op.addLetters("declined", 2)
	process := victim.spawn()
	s.awaitLog(locked)
	op.requireBusy()
	process.kill()

	ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
	defer cancel()
	selection, err := deadletter.SelectAll(ctx, op)
	require.NoError(s, err)
	op.redrive(selection, 2, deadletter.RedriveOptions{})
}
