package archive_test

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/archive"
	"github.com/mulligan/mulligan/internal/storetest"
)

func TestArchiveIsAStore(t *testing.T) {
	t.Parallel()
	for name, newURL := range databases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			storetest.Run(t, storetest.Target{Open: func(t *testing.T) deadletter.Store { return open(t, newURL(t)).Store("billing") }})
		})
	}
}

func TestEachIDHasOneRow(t *testing.T) {
	onEachStore(t, func(t *testing.T, store *archive.Store) {
		letters := storetest.Letters("declined", 2)
		storetest.Add(t, store, letters[0], letters[1], letters[0])
		seq := summary(t, store).Seq
		storetest.Add(t, store, letters...)
		requireLetters(t, store.AsOf(seq), letters...)

		back := again(letters[0], "timeout")
		storetest.Add(t, store, back, letters[0])
		storetest.Add(t, store, letters[0])
		requireLetters(t, store, back, letters[1])
	})
}

func TestConsumersKeepTheirLettersApart(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, location string) {
		a, letters := open(t, location), storetest.Letters("declined", 2)
		storetest.Add(t, a.Store("billing"), letters...)
		storetest.Add(t, a.Store("shipping"), letters...)
		purge(t, storetest.SelectAll(t, a.Store("billing")))
		requireLetters(t, a.Store("shipping"), letters...)
		countsMatchRows(t, a.Store("shipping"))
	})
}

func TestResolvedLetterKeepsANoteUntilItArrivesAgain(t *testing.T) {
	onEachStore(t, func(t *testing.T, store *archive.Store) {
		letter, began := storetest.Letters("declined", 1)[0], time.Now().Truncate(time.Millisecond)
		storetest.Add(t, store, letter)
		purge(t, storetest.SelectAll(t, store.Noting(archive.Purged, "o'neil\x00\xff")))
		requireLetters(t, store)
		item := get(t, store, letter.ID)
		require.NotNil(t, item.Note)
		assert.Equal(t, archive.Note{Resolution: archive.Purged, At: item.Note.At, By: "o'neil\x00\xff"}, *item.Note)
		assert.WithinRange(t, item.Note.At, began, time.Now())
		assert.Equal(t, letter.Payload, item.Payload)

		storetest.Add(t, store, again(letter, "timeout"))
		requireLetters(t, store, again(letter, "timeout"))
		assert.Nil(t, get(t, store, letter.ID).Note)
	})
}

// failingAgainCourier is a courier whose letters are dead again before it has confirmed them.
type failingAgainCourier struct {
	deadletter.Courier
	bounce func(deadletter.Letter) error
}

func (failingAgainCourier) Destination(*deadletter.Letter) (deadletter.Destination, error) {
	return deadletter.Destination{Name: "consumer billing"}, nil
}

func (b failingAgainCourier) Send(_ context.Context, letters []deadletter.Letter) (results []error) {
	for _, letter := range letters {
		results = append(results, b.bounce(letter))
	}
	return results
}

func TestLetterThatComesBackDuringItsRedriveStaysOpen(t *testing.T) {
	onEachStore(t, func(t *testing.T, store *archive.Store) {
		letters, queue := storetest.Letters("declined", 3), memoryQueue(t)
		letters[1].Format = "watermill"
		storetest.Add(t, store, letters[:2]...)
		storetest.Add(t, queue, letters[2])
		// Another tool counts no redrives, so its letter may come back just as it was.
		back := []deadletter.Letter{again(letters[0], "timeout"), letters[1], again(letters[2], "timeout")}

		result, err := deadletter.Redrive(t.Context(), storetest.SelectAll(t, store.With(queue)), failingAgainCourier{bounce: func(sent deadletter.Letter) error {
			i := slices.IndexFunc(back, func(l deadletter.Letter) bool { return bytes.Equal(l.Key, sent.Key) })
			return store.Add(t.Context(), back[i:i+1])
		}}, deadletter.RedriveOptions{})
		require.NoError(t, err)
		assert.Equal(t, deadletter.Result{Selected: 3, Done: 3}, result)
		requireLetters(t, store, back...)
		requireLetters(t, queue)
	})
}

func TestAsOfLeavesOutWhatCameLater(t *testing.T) {
	onEachStore(t, func(t *testing.T, store *archive.Store) {
		letters, other := storetest.Letters("declined", 4), storetest.Letters("timeout", 2)
		storetest.Add(t, store, letters[0], letters[1], letters[2], other[0])
		shown := store.AsOf(summary(t, store).Seq)
		storetest.Add(t, store, letters[3], other[1], again(letters[0], letters[0].Error))

		group := shown.Where(deadletter.Filter{Groups: []string{letters[0].GroupID()}})
		assert.Equal(t, 3, summary(t, shown).Unresolved)
		assert.Equal(t, 2, summary(t, group).Unresolved)
		assert.Equal(t, letters[1].FailedAt, summary(t, group).Oldest)
		assert.Equal(t, deadletter.Result{Selected: 2, Done: 2}, purge(t, storetest.SelectAll(t, group)))
		requireLetters(t, shown, other[0])
		assert.Equal(t, 4, summary(t, store).Unresolved)
	})
}

func TestAScanReadsLargeLettersInSmallBatches(t *testing.T) {
	onEachStore(t, func(t *testing.T, store *archive.Store) {
		letters := storetest.Letters("declined", 2)
		letters[0].Payload = bytes.Repeat([]byte("x"), 4<<20)
		storetest.Add(t, store, letters...)
		cursor, err := store.Scan(t.Context(), deadletter.Removing)
		require.NoError(t, err)
		for _, letter := range letters {
			entries, err := cursor.Next(t.Context())
			require.NoError(t, err)
			require.Len(t, entries, 1)
			assert.True(t, bytes.Equal(letter.Payload, entries[0].Payload))
			require.NoError(t, cursor.Remove(t.Context(), entries))
		}
		require.NoError(t, cursor.Close(t.Context()))
	})
}

func TestForgedLetterHoldsUpNoOther(t *testing.T) {
	onEachStore(t, func(t *testing.T, store *archive.Store) {
		letters := storetest.Letters("declined", 3)
		letters[0].ID = strings.Repeat("long", 3000)
		letters[1].FailedAt = time.Date(12026, time.March, 1, 0, 0, 0, 0, time.UTC)
		var err error
		letters[2].Record, err = deadletter.ParseRecord([]byte(`{"v":1,"id":"forged","reason":"exhausted","key":7,"headers":7,"properties":7,"payload":7}`))
		require.NoError(t, err)
		storetest.Add(t, store, letters...)
		storetest.Add(t, store, letters...)
		stored := storetest.List(t, store)
		require.Len(t, stored, len(letters))
		for i := range stored {
			assert.Equal(t, letters[i].Message, get(t, store, stored[i].ID).Message)
		}
	})
}

func TestTrimSparesUnresolvedAndRecentLetters(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, location string) {
		a, letters := open(t, location), storetest.Letters("declined", 3)
		trim := func(before time.Time) int {
			trimmed, err := a.Trim(t.Context(), before)
			require.NoError(t, err)
			return trimmed
		}
		billing, shipping := a.Store("billing"), a.Store("shipping")
		storetest.Add(t, billing, letters...)
		storetest.Add(t, shipping, letters...)
		purge(t, storetest.Select(t, billing, only(letters[:2]...), 2))
		purge(t, storetest.Select(t, shipping, only(letters[2]), 1))
		storetest.Add(t, billing, letters[1])

		assert.Zero(t, trim(get(t, billing, letters[0].ID).Note.At))
		assert.Equal(t, 2, trim(time.Now().AddDate(100, 0, 0)))
		_, err := billing.Get(t.Context(), letters[0].ID)
		require.ErrorIs(t, err, archive.ErrNotFound)
		requireLetters(t, billing, letters[1:]...)
		requireLetters(t, shipping, letters[:2]...)
		countsMatchRows(t, billing)
	})
}
