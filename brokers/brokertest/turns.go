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
var turnChecks = []check{
	twoRedrivesAtOnceSendEachLetterOnce,
	secondChangeWaitsAndLookingDoesNot,
	killedOperatorBlocksTheNextForUnderAMinute,
}

func twoRedrivesAtOnceSendEachLetterOnce(s *scenario) {
	const total = 20
	first := s.openDesk()
	desks := []*desk{first, s.openDesk()}
	ids := first.stock("declined", total)
	selections := pluck(desks, func(d *desk) *deadletter.Selection { return d.some(deadletter.Filter{Error: "declined"}, total) })
	s.start(succeed)

	var results [2]deadletter.Result
	var errs [2]error
	var operators sync.WaitGroup
	for i, d := range desks {
		operators.Go(func() {
			results[i], errs[i] = d.tryRedrive(s.Context(), selections[i], deadletter.RedriveOptions{Rate: total})
		})
	}
	operators.Wait()
	assert.ElementsMatch(s, []int{0, total}, []int{results[0].Done, results[1].Done})
	assert.ErrorIs(s, errors.Join(errs[:]...), deadletter.ErrIncomplete)
	s.awaitSuccess(ids...)
	s.watch()
	assert.ElementsMatch(s, ids, s.all(called).ids())
}

// requireBusy requires that a change cannot begin.
func (d *desk) requireBusy() {
	d.s.Helper()
	ctx, cancel := context.WithTimeout(d.s.Context(), 4*lull)
	defer cancel()
	_, err := deadletter.SelectAll(ctx, d)
	require.ErrorIs(d.s, err, deadletter.ErrBusy)
}

func secondChangeWaitsAndLookingDoesNot(s *scenario) {
	d := s.openDesk()
	other := d.withoutConfig()
	d.stock("declined", 2)

	held := d.everything()
	other.requireBusy()
	other.letters(2, 0)
	require.NoError(s, held.Close(s.Context()))
	result, err := deadletter.Purge(s.Context(), other.everything(), nil)
	require.NoError(s, err)
	assert.Equal(s, 2, result.Done)
}

func killedOperatorBlocksTheNextForUnderAMinute(s *scenario) {
	s.mortal()
	const locked = "the operator has the lock"
	operator := s.role("operator", func() {
		s.openDesk().everything()
		s.note(event{Kind: logLine, Text: locked})
	})
	d := s.openDesk()
	d.stock("declined", 2)
	process := operator.spawn()
	s.awaitLog(locked)
	d.requireBusy()
	process.kill()

	ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
	defer cancel()
	selection, err := deadletter.SelectAll(ctx, d)
	require.NoError(s, err)
	d.redrive(selection, 2, deadletter.RedriveOptions{})
}
