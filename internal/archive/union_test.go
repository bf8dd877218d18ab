package archive_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/archive"
	"github.com/mulligan/mulligan/internal/storetest"
)

// splitStore adds the first half of its letters to the archive, and the rest to the queue.
type splitStore struct {
	archive.Searcher
	queue deadletter.Store
}

func (s splitStore) Add(ctx context.Context, letters []deadletter.Letter) error {
	if err := s.Searcher.Add(ctx, letters[:len(letters)/2]); err != nil {
		return err
	}
	return s.queue.Add(ctx, letters[len(letters)/2:])
}

func TestUnionIsAStore(t *testing.T) {
	t.Parallel()
	for name, newURL := range databases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			storetest.Run(t, storetest.Target{Unordered: true, Open: func(t *testing.T) deadletter.Store {
				queue := memoryQueue(t)
				return splitStore{open(t, newURL(t)).Store("billing").With(queue), queue}
			}})
		})
	}
}

func TestUnionNotesWhatItRemovesFromTheQueue(t *testing.T) {
	onEachStore(t, func(t *testing.T, store *archive.Store) {
		queue, letters := memoryQueue(t), storetest.Letters("declined", 2)
		storetest.Add(t, queue, letters...)
		purge(t, storetest.Select(t, store.Noting(archive.Purged, "ops").With(queue), only(letters[0]), 1))
		requireLetters(t, queue, letters[1])
		requireLetters(t, store)
		assert.Equal(t, "ops", get(t, store, letters[0].ID).Note.By)
	})
}

// listBesideCollect lists the union, and collects once it has seen that many letters.
func listBesideCollect(t *testing.T, store *archive.Store, queue deadletter.Store, after int) (letters []deadletter.Letter) {
	coverage, err := deadletter.Walk(t.Context(), store.With(queue), deadletter.Filter{}, func(letter deadletter.Letter) error {
		letters = append(letters, letter)
		if len(letters) == after {
			collect(t, store, queue)
		}
		return nil
	})
	require.NoError(t, err)
	assert.Empty(t, coverage.Shortfall)
	return letters
}

func TestUnionListsEachLetterOnceBesideCollect(t *testing.T) {
	onEachStore(t, func(t *testing.T, store *archive.Store) {
		queue, letters := memoryQueue(t), storetest.Letters("declined", 5)
		for after := 1; after <= len(letters); after++ {
			purge(t, storetest.SelectAll(t, store))
			storetest.Add(t, store, letters[:2]...)
			storetest.Add(t, queue, letters[1:]...)
			storetest.Same(t, letters, listBesideCollect(t, store, queue, after), true)
			collect(t, store, queue)
		}
	})
}

func TestUnionListsEachLetterOnceBesideCollectFromABroker(t *testing.T) {
	onEachBroker(t, func(t *testing.T, queue deadletter.Store) {
		store, letters := open(t, sqliteURL(t)).Store("billing"), storetest.Letters("declined", 4)
		storetest.Add(t, store, letters[0])
		storetest.Add(t, queue, letters[1:]...)
		storetest.Same(t, letters, listBesideCollect(t, store, queue, 1), true)
	})
}

func TestUnionKnowsAnUnnamedLetterOnceItIsArchived(t *testing.T) {
	t.Parallel()
	store, queue := open(t, sqliteURL(t)).Store("billing"), rabbitQueue(t)
	publishBare(t, queue)
	coverage, err := deadletter.Walk(t.Context(), store.With(queue), deadletter.Filter{}, func(letter deadletter.Letter) error {
		if summary(t, store).Unresolved > 0 {
			return nil
		}
		return store.Add(t.Context(), []deadletter.Letter{deadletter.Entry{Letter: letter, Unnamed: true}.Named()})
	})
	require.NoError(t, err)
	assert.Equal(t, 1, coverage.Matched)
}

func TestSelectionFollowsItsLettersIntoTheArchive(t *testing.T) {
	onEachStore(t, func(t *testing.T, store *archive.Store) {
		queue, shown, late := rabbitQueue(t), storetest.Letters("shown", 3), storetest.Letters("late", 2)
		storetest.Add(t, queue, shown...)
		selection := storetest.Select(t, store.With(queue), deadletter.Filter{}, 3)
		storetest.Add(t, queue, late...)
		collect(t, store, queue)
		assert.Equal(t, deadletter.Result{Selected: 3, Done: 3}, purge(t, selection))
		requireLetters(t, store, late...)
	})
}

func TestNoLetterIsArchivedUnderAChange(t *testing.T) {
	onEachStore(t, func(t *testing.T, store *archive.Store) {
		queue, counted, late := memoryQueue(t), storetest.Letters("counted", 3), storetest.Letters("late", 2)
		storetest.Add(t, queue, counted...)
		selection := storetest.SelectAll(t, store.With(queue))
		storetest.Add(t, queue, late...)

		brief, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		_, err := store.Collect(brief, queue)
		require.ErrorIs(t, err, deadletter.ErrBusy)
		assert.Equal(t, deadletter.Result{Selected: 3, Done: 3}, purge(t, selection))
		collect(t, store, queue)
		requireLetters(t, store, late...)
	})
}
