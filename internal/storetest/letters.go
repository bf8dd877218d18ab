package storetest

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
)

// Letters returns n letters whose Watermill UUIDs are name-1 to name-n. Each
// has a key of its own, so that every store shows them all. Their errors differ
// in a number, and begin with name.
func Letters(name string, n int) []deadletter.Letter {
	letters := make([]deadletter.Letter, n)
	for i := range letters {
		uuid, text := fmt.Sprintf("%s-%d", name, i+1), fmt.Sprintf("%s: order %d", name, i+1)
		at := time.Date(2026, time.March, 1, 10, 0, i, 0, time.UTC)
		letters[i].Record = deadletter.Record{
			Version: deadletter.RecordVersion, ID: deadletter.NewID(uuid), Topic: "orders", Consumer: "billing",
			Reason: deadletter.ReasonExhausted, Error: text, Attempts: 1, FirstFailedAt: at, FailedAt: at,
			History: []deadletter.Failure{{Attempt: 1, At: at, Error: text}},
		}
		letters[i].Message = deadletter.Message{
			Key:     []byte("key-" + uuid),
			Headers: []deadletter.Header{{Name: deadletter.UUIDHeader, Value: []byte(uuid)}},
			Payload: []byte("payload of " + uuid),
		}
	}
	return letters
}

// Add stores letters.
func Add(t *testing.T, store deadletter.Store, letters ...deadletter.Letter) {
	t.Helper()
	require.NoError(t, store.Add(t.Context(), letters))
}

// List returns the letters that one scan reaches.
func List(t *testing.T, store deadletter.Store) (letters []deadletter.Letter) {
	t.Helper()
	_, err := deadletter.Walk(t.Context(), store, deadletter.Filter{}, func(letter deadletter.Letter) error {
		letters = append(letters, letter)
		return nil
	})
	require.NoError(t, err)
	return letters
}

// Select fixes the letters that match filter, and requires that they are n.
func Select(t *testing.T, store deadletter.Store, filter deadletter.Filter, n int) *deadletter.Selection {
	t.Helper()
	selection, err := deadletter.Select(t.Context(), store, filter)
	require.NoError(t, err)
	require.Equal(t, n, selection.Coverage.Matched, "the letters that were selected")
	return selection
}

// SelectAll fixes all the letters.
func SelectAll(t *testing.T, store deadletter.Store) *deadletter.Selection {
	t.Helper()
	selection, err := deadletter.SelectAll(t.Context(), store)
	require.NoError(t, err)
	return selection
}

// Same requires that two lists of letters would be exported alike.
func Same(t *testing.T, want, got []deadletter.Letter, anyOrder bool) {
	t.Helper()
	lines := func(letters []deadletter.Letter) (lines []string) {
		for _, letter := range letters {
			line, err := letter.MarshalJSON()
			require.NoError(t, err)
			lines = append(lines, string(line))
		}
		if anyOrder {
			slices.Sort(lines)
		}
		return lines
	}
	require.Equal(t, lines(want), lines(got))
}
