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
var keepingChecks = []check{
	originalStaysUntilItsEditIsHandled,
	originalStaysWhileNobodyHandlesItsEdit,
	sharedIDTakesNoOtherMessageWithIt,
	purgeOfAnExportTakesOnlyItsLetters,
	letterThatHasGoneIsNoSuccess,
}

func (d *desk) only(letter deadletter.Letter) *deadletter.Selection {
	d.s.Helper()
	return d.some(deadletter.Filter{IDs: []string{letter.ID}}, 1)
}

func originalStaysUntilItsEditIsHandled(s *scenario) {
	d := s.openDesk()
	failing := s.start(fail)
	d.stock("malformed", 1)
	original := d.letters(1, 0)[0]

	result, err := d.tryRedrive(s.Context(), d.only(original), deadletter.RedriveOptions{Payload: []byte("worse"), CanaryTimeout: patience})
	require.ErrorAs(s, err, new(*deadletter.CanaryError))
	assert.Equal(s, deadletter.Result{Selected: 1, Kept: 1, CameBack: 1}, result)
	after := d.letters(2, 1)
	edit := slices.IndexFunc(after, func(letter deadletter.Letter) bool { return letter.ID != original.ID })
	require.NotEqual(s, -1, edit, "the edit has an id of its own")
	assert.Equal(s, "worse", string(after[edit].Payload))
	assert.Equal(s, original.ID, after[edit].EditOf)
	assert.NotZero(s, after[edit].EditedAt)
	storetest.Same(s.T, []deadletter.Letter{original}, after[1-edit:2-edit], true)

	failing.stop()
	s.start(succeed)
	d.redrive(d.only(original), 1, deadletter.RedriveOptions{Payload: []byte("mended"), CanaryTimeout: patience})
	assert.Equal(s, "mended", string(s.await(succeeded, "malformed-1", 1).Payload))
	assert.Equal(s, after[edit].ID, d.letters(1, 1)[0].ID)
}

func originalStaysWhileNobodyHandlesItsEdit(s *scenario) {
	d := s.openDesk()
	d.stock("malformed", 1)
	before := d.letters(1, 0)

	result, err := d.tryRedrive(s.Context(), d.only(before[0]), deadletter.RedriveOptions{Payload: []byte("mended"), CanaryTimeout: time.Second})
	require.ErrorAs(s, err, new(*deadletter.CanaryError))
	assert.Equal(s, deadletter.Result{Selected: 1, Kept: 1}, result)
	storetest.Same(s.T, before, d.letters(1, 0), true)
}

func sharedIDTakesNoOtherMessageWithIt(s *scenario) {
	d, letters := s.openDesk(), storetest.Letters("copied", 3)
	letters[1].ID, letters[2].ID = letters[0].ID, letters[0].ID
	storetest.Add(s.T, d, letters...)
	id := []string{letters[0].ID}

	_, err := deadletter.Purge(s.Context(), d.some(deadletter.Filter{IDs: id}, 3), nil)
	require.ErrorContains(s, err, "different messages have the id")
	_, err = deadletter.Purge(s.Context(), d.some(deadletter.Filter{IDs: id, Contains: "copied-2"}, 1), nil)
	require.NoError(s, err)
	assert.ElementsMatch(s, []string{"copied-1", "copied-3"}, uuids(d.letters(2, 0)))
}

func purgeOfAnExportTakesOnlyItsLetters(s *scenario) {
	d, letters := s.openDesk(), storetest.Letters("declined", 4)
	letters[0].ID = letters[3].ID
	storetest.Add(s.T, d, letters...)
	var export bytes.Buffer
	_, err := deadletter.Export(s.Context(), d, deadletter.Filter{Since: letters[2].FailedAt}, &export)
	require.NoError(s, err)
	late := d.stock("late", 1)

	selection, err := deadletter.SelectExported(s.Context(), d, deadletter.Filter{}, &export)
	require.NoError(s, err)
	result, err := deadletter.Purge(s.Context(), selection, nil)
	require.NoError(s, err)
	assert.Equal(s, deadletter.Result{Selected: 2, Done: 2}, result)
	assert.ElementsMatch(s, append(uuids(letters[:2]), late...), uuids(d.letters(3, 0)))
}

func letterThatHasGoneIsNoSuccess(s *scenario) {
	d := s.openDesk()
	d.stock("declined", 2)
	gone := d.letters(2, 0)[0]
	both := d.some(deadletter.Filter{Error: "declined"}, 2)
	_, err := deadletter.Purge(s.Context(), d.only(gone), nil)
	require.NoError(s, err)

	result, err := d.tryRedrive(s.Context(), both, deadletter.RedriveOptions{})
	assert.ErrorIs(s, err, deadletter.ErrIncomplete)
	assert.Equal(s, 1, result.Done)
	_, err = deadletter.Purge(s.Context(), d.some(deadletter.Filter{IDs: []string{gone.ID}}, 0), nil)
	assert.ErrorIs(s, err, deadletter.ErrIncomplete)
}
