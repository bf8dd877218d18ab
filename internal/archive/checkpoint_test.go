package archive_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/internal/archive"
	"github.com/mulligan/mulligan/internal/storetest"
)

func checkpoint(t *testing.T, store *archive.Store) archive.Checkpoint {
	t.Helper()
	at, err := store.Checkpoint(t.Context())
	require.NoError(t, err)
	return at
}

func TestCheckpointOutlastsArrivalsAndResolutions(t *testing.T) {
	onEachStore(t, func(t *testing.T, store *archive.Store) {
		letters := storetest.Letters("order", 5)
		storetest.Add(t, store, letters[:4]...)
		purge(t, storetest.Select(t, store, only(letters[0]), 1))
		at := checkpoint(t, store)
		require.Equal(t, 3, at.Unresolved)

		purge(t, storetest.Select(t, store, only(letters[1], letters[3]), 2))
		storetest.Add(t, store, letters[4], again(letters[1], "still failing"))
		resumed, err := store.Resume(t.Context(), at.String())
		require.NoError(t, err)
		require.Equal(t, at, resumed)
		requireLetters(t, store.AsOf(resumed.Seq), letters[2])
	})
}

func TestCheckpointIsRefusedByAnotherArchive(t *testing.T) {
	onEachStore(t, func(t *testing.T, store *archive.Store) {
		other := open(t, sqliteURL(t)).Store("billing")
		storetest.Add(t, other, storetest.Letters("order", 3)...)
		storetest.Add(t, store, storetest.Letters("refund", 3)...)
		for _, text := range []string{checkpoint(t, other).String(), "3", ""} {
			_, err := store.Resume(t.Context(), text)
			require.ErrorIs(t, err, archive.ErrDiverged, text)
		}
	})
}

func TestCheckpointIsRefusedWhereResolvedLettersAreOpenAgain(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, location string) {
		a := open(t, location)
		alter := func(statement string) {
			_, err := a.DB().ExecContext(t.Context(), statement)
			require.NoError(t, err)
		}
		store, letters := a.Store("billing"), storetest.Letters("order", 3)
		storetest.Add(t, store, letters...)
		purge(t, storetest.Select(t, store, only(letters[0]), 1))
		alter("UPDATE mulligan_letters SET resolved_at = resolved_at - 60000")
		at := checkpoint(t, store)

		// This is the archive as a backup from before the purge has it.
		alter("UPDATE mulligan_letters SET resolved_at = NULL, resolution = NULL, resolved_by = NULL")
		alter("UPDATE mulligan_consumers SET unresolved = 3")
		_, err := store.Resume(t.Context(), at.String())
		require.ErrorIs(t, err, archive.ErrDiverged)

		purge(t, storetest.Select(t, store, only(letters[1]), 1))
		_, err = store.Resume(t.Context(), at.String())
		require.ErrorIs(t, err, archive.ErrDiverged, "as many are open as were, but not the same")
	})
}
