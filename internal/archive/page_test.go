package archive_test

import (
	"bytes"
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/archive"
	"github.com/mulligan/mulligan/internal/storetest"
)

// allPages returns the ids on every page, in order.
func allPages(t require.TestingT, turn func(context.Context, string, int) (archive.Page, error), size int) (ids []string) {
	for next := ""; ; {
		page, err := turn(context.Background(), next, size)
		require.NoError(t, err)
		require.LessOrEqual(t, len(page.Items), size)
		for _, item := range page.Items {
			ids = append(ids, item.ID)
		}
		next = page.Next
		if next == "" {
			return ids
		}
	}
}

func TestPagesGiveEachLetterOnceTheLatestFirst(t *testing.T) {
	onEachStore(t, func(t *testing.T, store *archive.Store) {
		l := storetest.Letters("declined", 6)
		l[1].FailedAt, l[4].FailedAt, l[3].FailedAt = time.Time{}, time.Time{}, l[2].FailedAt
		storetest.Add(t, store, l...)
		for _, size := range []int{1, 4, 6} {
			assert.Equal(t, only(l[5], l[3], l[2], l[0], l[4], l[1]).IDs, allPages(t, store.Page, size))
		}
		assert.Empty(t, allPages(t, store.Resolved, 2))

		purge(t, storetest.Select(t, store, only(l[0], l[1]), 2))
		purge(t, storetest.Select(t, store, only(l[3]), 1))
		assert.Equal(t, only(l[3], l[1], l[0]).IDs, allPages(t, store.Resolved, 2))
		assert.Equal(t, only(l[1]).IDs, allPages(t, store.Where(only(l[1], l[2])).Resolved, 2))
		assert.Equal(t, only(l[5], l[2], l[4]).IDs, allPages(t, store.Page, 2))

		_, err := store.Page(t.Context(), "'; --", 2)
		require.ErrorIs(t, err, archive.ErrBadPage)
	})
}

func TestPageCutsThePayloadAndGetDoesNot(t *testing.T) {
	onEachStore(t, func(t *testing.T, store *archive.Store) {
		letters := storetest.Letters("declined", 3)
		letters[0].Payload, letters[1].Payload, letters[2].Payload = nil, []byte{}, bytes.Repeat([]byte("\x00é"), 100)
		storetest.Add(t, store, letters...)
		page, err := store.Page(t.Context(), "", 3)
		require.NoError(t, err)
		for i, item := range page.Items {
			whole := letters[2-i].Payload
			assert.Equal(t, whole[:min(len(whole), 256)], item.Payload)
			assert.Equal(t, len(whole), item.PayloadSize)
			assert.Equal(t, whole, get(t, store, item.ID).Payload)
		}
		assert.Len(t, page.Items, 3)
	})
}

func TestGroupsComeLargestFirst(t *testing.T) {
	onEachStore(t, func(t *testing.T, store *archive.Store) {
		declined, timeouts := storetest.Letters("declined", 5), storetest.Letters("timeout", 2)
		declined[0].FailedAt, timeouts[0].FailedAt, timeouts[1].FailedAt = time.Time{}, time.Time{}, time.Time{}
		storetest.Add(t, store, slices.Concat(timeouts, declined, storetest.Letters("rare", 1))...)
		purge(t, storetest.Select(t, store, only(declined[4]), 1))

		groups, total, err := store.Groups(t.Context(), 2)
		require.NoError(t, err)
		assert.Equal(t, 3, total)
		require.Len(t, groups, 2)
		assert.Equal(t, deadletter.Group{
			ID: declined[0].GroupID(), Pattern: "declined: order *", Count: 4, First: declined[1].FailedAt, Last: declined[3].FailedAt,
			ExampleID: declined[3].ID, ExampleError: declined[3].Error,
		}, groups[0])
		assert.Equal(t, 2, groups[1].Count)
		assert.Zero(t, groups[1].First)
	})
}

func TestOldestIsTheEarliestFailureOrElseArrival(t *testing.T) {
	onEachStore(t, func(t *testing.T, store *archive.Store) {
		assert.Zero(t, summary(t, store))
		letters := storetest.Letters("declined", 3)
		letters[0].FailedAt = time.Time{}
		storetest.Add(t, store, letters[0])
		assert.Equal(t, get(t, store, letters[0].ID).ArrivedAt, summary(t, store).Oldest)
		storetest.Add(t, store, letters[2], letters[1])
		assert.Equal(t, archive.Summary{Unresolved: 3, Oldest: letters[1].FailedAt, Seq: 3}, summary(t, store))
	})
}

func TestArrivalsCountEachFailureOnce(t *testing.T) {
	onEachStore(t, func(t *testing.T, store *archive.Store) {
		from := time.Now().Add(-150 * time.Minute).Truncate(time.Minute)
		letters := storetest.Letters("declined", 6)
		for i, after := range []time.Duration{-time.Second, 0, time.Hour - time.Second, time.Hour, 1000 * time.Hour} {
			letters[i].FailedAt = from.Add(after)
		}
		letters[5].FailedAt = time.Time{}
		storetest.Add(t, store, letters...)
		storetest.Add(t, store, letters...)
		purge(t, storetest.SelectAll(t, store))

		counts, err := store.Arrivals(t.Context(), from, time.Hour, 4)
		require.NoError(t, err)
		assert.Equal(t, []int{2, 1, 2, 0}, counts, "a failure in the future, or at no time, counts as now")
	})
}
