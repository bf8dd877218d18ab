package deadletter_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/storetest"
)

// consume has the courier's consumer take the letters in turn, each for as long as work, and fail those that fails picks.
func (c *fakeCourier) consume(work time.Duration, fails func(deadletter.Letter) bool) {
	c.receipts = make(fakeReceipts, 10_000)
	var free time.Time
	c.receive = func(_ int, letter deadletter.Letter) error {
		free = time.Now().Add(max(time.Until(free), 0) + work)
		if failed := fails(letter); letter.Probe == deadletter.ProbeCanary {
			time.AfterFunc(time.Until(free), func() { c.receipts <- letter.Receipt(!failed) })
		}
		return nil
	}
}

func never(deadletter.Letter) bool { return false }

func recoverAll(ctx context.Context, t *testing.T, store *fakeStore, courier *fakeCourier, opts deadletter.RecoverOptions) (fates []string, _ error) {
	opts.Logger = slog.New(slog.DiscardHandler)
	recovery, err := deadletter.PlanRecovery(ctx, store, opts)
	require.NoError(t, err)
	err = recovery.Run(ctx, courier)
	for _, g := range recovery.Groups {
		fates = append(fates, fmt.Sprint(strings.TrimSuffix(g.Pattern, ": order *"), " ", g.Fate))
	}
	assert.Equal(t, len(courier.sent), recovery.Result().Done)
	return fates, err
}

func (c *fakeCourier) sentEachSecond() (counts []int) {
	for _, at := range c.times {
		second := int(at.Sub(c.times[0]).Seconds() + 0.1)
		counts = append(counts, make([]int, max(second+1-len(counts), 0))...)
		counts[second]++
	}
	return counts
}

func TestTheRateOfARecoveryDoublesWhileTheConsumerKeepsUp(t *testing.T) {
	for name, c := range map[string]struct {
		work    time.Duration
		maxRate float64
		most    int
	}{"fast": {0, 0, 320}, "capped": {0, 30, 30}, "slow": {30 * time.Millisecond, 0, 40}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store, courier := storeOf(t, storetest.Letters("timeout", 630)...), &fakeCourier{}
				store.pageSize = 100
				courier.consume(c.work, never)
				fates, err := recoverAll(t.Context(), t, store, courier, deadletter.RecoverOptions{MaxRate: c.maxRate})
				require.NoError(t, err)
				assert.Equal(t, []string{"timeout recovered"}, fates)
				assert.Empty(t, store.uuids())
				rates := courier.sentEachSecond()
				assert.Equal(t, []int{10, 20}, rates[:2])
				assert.Equal(t, c.most, slices.Max(rates), "%v", rates)
			})
		})
	}
}

func TestARelapseStopsItsGroupAndNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := storeOf(t, slices.Concat(storetest.Letters("timeout", 500), storetest.Letters("locked", 200), storetest.Letters("declined", 100))...)
		all, courier, timeouts := store.uuids(), &fakeCourier{}, 0
		courier.consume(0, func(l deadletter.Letter) bool {
			if strings.HasPrefix(l.Error, "timeout") {
				timeouts++
				return timeouts > 20
			}
			return strings.HasPrefix(l.Error, "declined")
		})
		fates, err := recoverAll(t.Context(), t, store, courier, deadletter.RecoverOptions{})
		require.ErrorIs(t, err, deadletter.ErrStillFailing)
		assert.Equal(t, []string{"timeout relapsed", "locked recovered", "declined failing"}, fates)
		assert.Less(t, timeouts, 40)
		assert.Len(t, courier.sent, timeouts+200+3)
		assert.ElementsMatch(t, all, slices.Concat(courier.uuids(), store.uuids()))
	})
}

func TestAGroupWhoseCanariesHangHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, courier := storeOf(t, append(storetest.Letters("hangs", 5), storetest.Letters("timeout", 50)...)...), &fakeCourier{}
		courier.consume(0, never)
		answer := courier.receive
		courier.receive = func(n int, letter deadletter.Letter) error {
			if strings.HasPrefix(letter.Error, "hangs") {
				return nil
			}
			return answer(n, letter)
		}
		fates, err := recoverAll(t.Context(), t, store, courier, deadletter.RecoverOptions{})
		require.ErrorIs(t, err, deadletter.ErrStillFailing)
		assert.ErrorContains(t, err, "3 of the canaries had no receipt")
		assert.Equal(t, []string{"timeout recovered", "hangs unfinished"}, fates)
		assert.Equal(t, []string{"hangs-4", "hangs-5"}, store.uuids())
	})
}

func TestAConsumerThatIsDownIsSentFewCanariesOfManyGroups(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, courier := storeOf(t), &fakeCourier{receipts: make(fakeReceipts)}
		for i := range 100 {
			storetest.Add(t, store, storetest.Letters(strings.Repeat("x", i+1), 1)...)
		}
		_, err := recoverAll(t.Context(), t, store, courier, deadletter.RecoverOptions{})
		assert.False(t, requireCanaryError(t, err).CameBack)
		assert.Len(t, courier.sent, 20)
	})
}

func TestARecoveryLeavesCrashedLettersUnlessAskedAndThoseOutOfRounds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		crashed, spent := storetest.Letters("crashed", 1), storetest.Letters("spent", 2)
		crashed[0].Reason, spent[0].Redrives, spent[1].Redrives = deadletter.ReasonCrashed, 3, 4
		store, courier := storeOf(t, append(crashed, spent...)...), &fakeCourier{}
		courier.consume(0, never)
		fates, err := recoverAll(t.Context(), t, store, courier, deadletter.RecoverOptions{})
		require.ErrorIs(t, err, deadletter.ErrStillFailing)
		assert.Equal(t, []string{"spent out_of_rounds"}, fates)
		assert.Empty(t, courier.sent)

		filter := deadletter.Filter{Reasons: []deadletter.Reason{deadletter.ReasonCrashed, deadletter.ReasonExhausted}}
		_, err = recoverAll(t.Context(), t, store, courier, deadletter.RecoverOptions{Filter: filter, MaxRounds: 4})
		require.ErrorIs(t, err, deadletter.ErrStillFailing)
		assert.Equal(t, []string{"spent-2"}, store.uuids())
	})
}

func TestARecoveryThatIsNotAnsweredOrIsCutShortLosesNothing(t *testing.T) {
	pipelineTest(t, func(t *testing.T, store *fakeStore, courier *fakeCourier) {
		courier.receipts = make(fakeReceipts)
		fates, err := recoverAll(t.Context(), t, store, courier, deadletter.RecoverOptions{})
		assert.False(t, requireCanaryError(t, err).CameBack)
		assert.Equal(t, []string{"declined unfinished"}, fates)
		assert.Len(t, store.uuids(), 97)
	})
	pipelineTest(t, func(t *testing.T, store *fakeStore, courier *fakeCourier) {
		all := store.uuids()
		courier.consume(0, never)
		ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
		defer cancel()
		fates, err := recoverAll(ctx, t, store, courier, deadletter.RecoverOptions{})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, []string{"declined unfinished"}, fates)
		assert.ElementsMatch(t, all, slices.Concat(courier.uuids(), store.uuids()))
	})
}
