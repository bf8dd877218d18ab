package deadletter_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/storetest"
)

func TestASelectionLeavesOutALetterThatHasComeBackSince(t *testing.T) {
	pipelineTest(t, func(t *testing.T, store *fakeStore, _ *fakeCourier) {
		selection := storetest.Select(t, store, deadletter.Filter{Limit: 2}, 2)
		store.entries[0].Redrives++
		result, err := deadletter.Purge(t.Context(), selection, nil)
		require.ErrorIs(t, err, deadletter.ErrIncomplete)
		assert.Equal(t, deadletter.Result{Selected: 2, Done: 1}, result)
		assert.Equal(t, []string{"declined-1", "declined-3"}, store.uuids()[:2])
	})
}

func TestASelectionServesOnce(t *testing.T) {
	pipelineTest(t, func(t *testing.T, store *fakeStore, _ *fakeCourier) {
		used, closed := storetest.Select(t, store, deadletter.Filter{Limit: 1}, 1), storetest.SelectAll(t, store)
		_, err := deadletter.Purge(t.Context(), used, nil)
		require.NoError(t, err)
		require.NoError(t, closed.Close(t.Context()))
		for _, selection := range []*deadletter.Selection{used, closed} {
			_, err := deadletter.Purge(t.Context(), selection, nil)
			assert.ErrorContains(t, err, "select again")
		}
		assert.Len(t, store.uuids(), 99)
	})
}

func TestSelectAmongTakesOnlyThoseThatAreStillAsTheyWereShown(t *testing.T) {
	pipelineTest(t, func(t *testing.T, store *fakeStore, _ *fakeCourier) {
		shown := slices.Concat(storetest.List(t, store)[:4], storetest.Letters("gone", 1))
		store.entries[0].Redrives++
		store.entries[1].Payload = []byte("another message with that id")
		storetest.Add(t, store, shown[2])

		selection, err := deadletter.SelectAmong(t.Context(), store, shown)
		require.NoError(t, err)
		result, err := deadletter.Purge(t.Context(), selection, nil)
		require.NoError(t, err)
		assert.Equal(t, deadletter.Result{Selected: 2, Done: 2}, result)
		left := store.uuids()
		assert.Equal(t, []string{"declined-1", "declined-2", "declined-5"}, left[:3])
		assert.Equal(t, "declined-3", left[len(left)-1], "one copy was shown, so one stays")
	})
}
