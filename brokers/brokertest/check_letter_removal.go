package brokertest

import (
	"bytes"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/storetest"
)

// Nothing is destroyed but by a purge of that letter, and a change that misses letters says so.
var removalChecks = []check{
	originalStaysUntilItsEditIsHandled,
	originalStaysWhileNobodyHandlesItsEdit,
	sharedIDTakesNoOtherMessageWithIt,
	purgeOfAnExportTakesOnlyItsLetters,
	letterThatHasGoneIsNoSuccess,
}

func originalStaysUntilItsEditIsHandled(s *scenario) {
	op := s.openOperator()
	failing := s.start(fail)
	op.addLetters("malformed", 1)
	original := op.requireLetters(1, 0)[0]

	result, err := op.tryRedrive(s.Context(), op.selectOne(original), deadletter.RedriveOptions{Payload: []byte("worse"), CanaryTimeout: waitLimit})
	require.ErrorAs(s, err, new(*deadletter.CanaryError))
	assert.Equal(s, deadletter.Result{Selected: 1, Kept: 1, CameBack: 1}, result)
	after := op.requireLetters(2, 1)
	edit := slices.IndexFunc(after, func(letter deadletter.Letter) bool { return letter.ID != original.ID })
	require.NotEqual(s, -1, edit, "the edit has an id of its own")
	assert.Equal(s, "worse", string(after[edit].Payload))
	assert.Equal(s, original.ID, after[edit].EditOf)
	assert.NotZero(s, after[edit].EditedAt)
	storetest.Same(s.T, []deadletter.Letter{original}, after[1-edit:2-edit], true)

	failing.stop()
	s.start(succeed)
	op.redrive(op.selectOne(original), 1, deadletter.RedriveOptions{Payload: []byte("corrected"), CanaryTimeout: waitLimit})
	assert.Equal(s, "corrected", string(s.await(succeeded, "malformed-1", 1).Payload))
	assert.Equal(s, after[edit].ID, op.requireLetters(1, 1)[0].ID)
}

func originalStaysWhileNobodyHandlesItsEdit(s *scenario) {
	op := s.openOperator()
	op.addLetters("malformed", 1)
	before := op.requireLetters(1, 0)

	result, err := op.tryRedrive(s.Context(), op.selectOne(before[0]), deadletter.RedriveOptions{Payload: []byte("corrected"), CanaryTimeout: time.Second})
	require.ErrorAs(s, err, new(*deadletter.CanaryError))
	assert.Equal(s, deadletter.Result{Selected: 1, Kept: 1}, result)
	storetest.Same(s.T, before, op.requireLetters(1, 0), true)
}

func sharedIDTakesNoOtherMessageWithIt(s *scenario) {
	op, letters := s.openOperator(), storetest.Letters("copied", 3)
	letters[1].ID, letters[2].ID = letters[0].ID, letters[0].ID
	storetest.Add(s.T, op, letters...)
	id := []string{letters[0].ID}

	_, err := deadletter.Purge(s.Context(), op.selectBy(deadletter.Filter{IDs: id}, 3), nil)
	require.ErrorContains(s, err, "different messages have the id")
	_, err = deadletter.Purge(s.Context(), op.selectBy(deadletter.Filter{IDs: id, Contains: "copied-2"}, 1), nil)
	require.NoError(s, err)
	assert.ElementsMatch(s, []string{"copied-1", "copied-3"}, uuids(op.requireLetters(2, 0)))
}

func purgeOfAnExportTakesOnlyItsLetters(s *scenario) {
	op, letters := s.openOperator(), storetest.Letters("declined", 4)
	letters[0].ID = letters[3].ID
	storetest.Add(s.T, op, letters...)
	var export bytes.Buffer
	_, err := deadletter.Export(s.Context(), op, deadletter.Filter{Since: letters[2].FailedAt}, &export)
	require.NoError(s, err)
	late := op.addLetters("late", 1)

	selection, err := deadletter.SelectExported(s.Context(), op, deadletter.Filter{}, &export)
	require.NoError(s, err)
	result, err := deadletter.Purge(s.Context(), selection, nil)
	require.NoError(s, err)
	assert.Equal(s, deadletter.Result{Selected: 2, Done: 2}, result)
	assert.ElementsMatch(s, append(uuids(letters[:2]), late...), uuids(op.requireLetters(3, 0)))
}

func letterThatHasGoneIsNoSuccess(s *scenario) {
	op := s.openOperator()
	op.addLetters("declined", 2)
	gone := op.requireLetters(2, 0)[0]
	both := op.selectBy(deadletter.Filter{Error: "declined"}, 2)
	_, err := deadletter.Purge(s.Context(), op.selectOne(gone), nil)
	require.NoError(s, err)

	result, err := op.tryRedrive(s.Context(), both, deadletter.RedriveOptions{})
	assert.ErrorIs(s, err, deadletter.ErrIncomplete)
	assert.Equal(s, 1, result.Done)
	_, err = deadletter.Purge(s.Context(), op.selectBy(deadletter.Filter{IDs: []string{gone.ID}}, 0), nil)
	assert.ErrorIs(s, err, deadletter.ErrIncomplete)
}
