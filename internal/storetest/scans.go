package storetest

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
)

func emptyStoreHasNothingToShow(t *fixture) {
	groups, coverage, err := deadletter.Groups(t.Context(), t.store, deadletter.Filter{})
	require.NoError(t, err)
	assert.Empty(t, groups)
	assert.Zero(t, coverage)
	assert.Zero(t, t.purge(SelectAll(t.T, t.store)))
}

// Scans is more than the 20 deliveries after which a quorum queue drops a message.
const Scans = 22

func scanningLosesAndAltersNothing(t *fixture) {
	letters := Letters("declined", 3)
	t.add(letters...)
	t.requireLetters(letters...)

	for scan := range Scans {
		// The scan ends early, by its limit or by an interrupt, with letters in hand.
		ctx, interrupt := context.WithCancel(t.Context())
		coverage, err := deadletter.Walk(ctx, t.store, deadletter.Filter{Limit: len(letters)}, func(deadletter.Letter) error {
			if scan%4 == 0 {
				interrupt()
			}
			return ctx.Err()
		})
		interrupt()
		if scan%4 == 0 {
			require.ErrorIs(t, err, context.Canceled)
		} else {
			require.NoError(t, err)
			require.Equal(t, len(letters), coverage.Matched, "look %d", scan)
		}
	}
	t.requireLetters(letters...)
}

func scanRemovesOnlyWhatItIsTold(t *fixture) {
	letters := Letters("declined", 12)
	t.add(letters...)
	unwanted := func(letter deadletter.Letter) bool { return letter.FailedAt.Second()%3 == 1 }

	cursor := t.scan(deadletter.Removing)
	assert.Equal(t, len(letters), cursor.Size())
	entries := t.drain(cursor)
	assert.Empty(t, cursor.Shortfall())
	require.Len(t, entries, len(letters))
	entries = slices.DeleteFunc(entries, func(e deadletter.Entry) bool { return !unwanted(e.Letter) })
	require.NoError(t, cursor.Remove(t.Context(), entries))
	require.NoError(t, cursor.Close(t.Context()))

	t.requireLetters(slices.DeleteFunc(letters, unwanted)...)
}

func scanEndsAndCountsArrivals(t *fixture) {
	early, late := Letters("early", 3), Letters("late", 2)
	t.add(early...)

	cursor := t.scan(deadletter.Removing)
	arrivals := func() int {
		count, err := cursor.Arrivals(t.Context())
		require.NoError(t, err)
		return count
	}
	entries := t.drain(cursor)
	require.Len(t, entries, len(early))
	require.NoError(t, cursor.Remove(t.Context(), entries[:2]))
	assert.Zero(t, arrivals(), "neither reading nor removing is an arrival")

	t.add(late...)
	for deadline := time.Now().Add(time.Minute); arrivals() < len(late) && time.Now().Before(deadline); {
		time.Sleep(100 * time.Millisecond) // a broker's count may lag
	}
	assert.Equal(t, len(late), arrivals())
	assert.Empty(t, t.drain(cursor), "the scan leaves alone what came after it began")
	require.NoError(t, cursor.Close(t.Context()))

	t.requireLetters(append([]deadletter.Letter{entries[2].Letter}, late...)...)
}

func (t *fixture) scan(access deadletter.Access) deadletter.Cursor {
	t.Helper()
	cursor, err := t.store.Scan(t.Context(), access)
	require.NoError(t, err)
	return cursor
}

func (t *fixture) drain(cursor deadletter.Cursor) (all []deadletter.Entry) {
	t.Helper()
	for {
		entries, err := cursor.Next(t.Context())
		if errors.Is(err, io.EOF) {
			return all
		}
		require.NoError(t, err)
		all = append(all, entries...)
	}
}
