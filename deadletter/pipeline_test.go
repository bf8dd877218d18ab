package deadletter_test

import (
	"context"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/storetest"
)

// pipelineTest runs test on synctest's clock, with a store of 100 letters.
func pipelineTest(t *testing.T, test func(t *testing.T, store *fakeStore, courier *fakeCourier)) {
	synctest.Test(t, func(t *testing.T) { test(t, storeOf(t, storetest.Letters("declined", 100)...), &fakeCourier{}) })
}

func redriveAll(t *testing.T, store *fakeStore, courier *fakeCourier, opts deadletter.RedriveOptions) (deadletter.Result, error) {
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	return deadletter.Redrive(t.Context(), storetest.SelectAll(t, store), courier, opts)
}

func TestASendThatFailsHalfWayRemovesOnlyWhatWasConfirmed(t *testing.T) {
	pipelineTest(t, func(t *testing.T, store *fakeStore, courier *fakeCourier) {
		all := store.uuids()
		courier.receive = func(n int, _ deadletter.Letter) error {
			if n == 24 || n == 27 {
				return errFault
			}
			return nil
		}
		result, err := redriveAll(t, store, courier, deadletter.RedriveOptions{})
		require.ErrorIs(t, err, errFault)
		assert.Equal(t, deadletter.Result{Selected: 100, Done: 28}, result)
		assert.ElementsMatch(t, all, slices.Concat(courier.uuids(), store.uuids()))

		_, err = redriveAll(t, store, courier, deadletter.RedriveOptions{})
		require.NoError(t, err)
		assert.ElementsMatch(t, all, courier.uuids())
		assert.Empty(t, store.uuids())
	})
}

func TestARemoveThatFailsStopsTheRedriveAndLosesNothing(t *testing.T) {
	pipelineTest(t, func(t *testing.T, store *fakeStore, courier *fakeCourier) {
		all := store.uuids()
		store.fault = failFrom("Remove", 2)
		result, err := redriveAll(t, store, courier, deadletter.RedriveOptions{})
		require.ErrorIs(t, err, errFault)
		assert.ErrorContains(t, err, "in two places")
		assert.Equal(t, 10, result.Done)
		assert.Equal(t, all[10:], store.uuids())
		assert.Subset(t, courier.uuids(), all[:10])
		assert.LessOrEqual(t, len(courier.sent), 40, "it stops sending what it cannot remove")
	})
}

func TestAFaultInTheStoreEndsARedriveWithEachLetterInOnePlace(t *testing.T) {
	for method, n := range map[string]int{"Scan": 1, "Next": 5} {
		pipelineTest(t, func(t *testing.T, store *fakeStore, courier *fakeCourier) {
			all, selection := store.uuids(), storetest.Select(t, store, deadletter.Filter{}, 100)
			store.fault = failFrom(method, n)
			result, err := deadletter.Redrive(t.Context(), selection, courier, deadletter.RedriveOptions{})
			require.ErrorIs(t, err, errFault, method)
			assert.Len(t, courier.sent, result.Done, method)
			assert.Equal(t, all, slices.Concat(courier.uuids(), store.uuids()), method)
		})
	}
}

func TestAnInterruptInMidSendLeavesEachLetterInOnePlace(t *testing.T) {
	for _, at := range []int{1, 10, 55, 100} {
		pipelineTest(t, func(t *testing.T, store *fakeStore, courier *fakeCourier) {
			all := store.uuids()
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			courier.receive = func(n int, _ deadletter.Letter) error {
				if n == at {
					interrupt()
				}
				return nil
			}
			result, err := deadletter.Redrive(ctx, storetest.SelectAll(t, store), courier, deadletter.RedriveOptions{})
			require.ErrorIs(t, err, context.Canceled)
			assert.Equal(t, (at+9)/10*10, result.Done, "the send in progress is finished, and no other begun")
			assert.Equal(t, all, slices.Concat(courier.uuids(), store.uuids()))
		})
	}
}

func TestAnInterruptedPurgeCountsWhatItDeleted(t *testing.T) {
	pipelineTest(t, func(t *testing.T, store *fakeStore, _ *fakeCourier) {
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		result, err := deadletter.Purge(ctx, storetest.SelectAll(t, store), func(deadletter.Result) { interrupt() })
		require.ErrorIs(t, err, context.Canceled)
		assert.Less(t, result.Done, 100)
		assert.Len(t, store.uuids(), 100-result.Done)
	})
}

func TestAChangeGoesOnWhileRemovingUncoversMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		letters := storetest.Letters("declined", 6)
		for i := range letters {
			letters[i].Key = []byte{byte(i % 2)}
		}
		letters[3].Topic = "" // it cannot be sent, and hides the last
		store, courier := storeOf(t, letters...), &fakeCourier{}
		store.headsOnly = true

		result, err := redriveAll(t, store, courier, deadletter.RedriveOptions{})
		require.ErrorIs(t, err, deadletter.ErrUndeliverable)
		assert.Equal(t, deadletter.Result{Selected: 6, Done: 4, Skipped: 1, Shortfall: "heads only"}, result)
		assert.Equal(t, []string{"declined-4", "declined-6"}, store.uuids())
	})
}

// expiringLock is lost at a time.
type expiringLock time.Time

func (l expiringLock) Err() error {
	if time.Now().After(time.Time(l)) {
		return errFault
	}
	return nil
}

func TestARedriveSendsNothingOnceItsLockIsLost(t *testing.T) {
	pipelineTest(t, func(t *testing.T, store *fakeStore, courier *fakeCourier) {
		for i := range store.entries {
			store.entries[i].Lock = expiringLock(time.Now().Add(2500 * time.Millisecond))
		}
		result, err := redriveAll(t, store, courier, deadletter.RedriveOptions{Rate: 1})
		require.ErrorIs(t, err, errFault)
		assert.Len(t, courier.sent, 3)
		assert.Equal(t, 3, result.Done, "what was sent is still removed")
	})
}
