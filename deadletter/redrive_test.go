package deadletter_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"math"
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

func TestARedriveStartsANewRoundAndKeepsTheHistory(t *testing.T) {
	pipelineTest(t, func(t *testing.T, store *fakeStore, courier *fakeCourier) {
		want := store.entries[0].Letter
		_, err := redriveAll(t, store, courier, deadletter.RedriveOptions{})
		require.NoError(t, err)
		got := courier.sent[0]
		assert.NotEmpty(t, got.Run)
		want.Reason, want.Attempts, want.Redrives, want.Run = "", 0, 1, got.Run
		assert.Equal(t, want, got)
	})
}

func TestNoSecondPassesTheRateByMoreThanOneStep(t *testing.T) {
	for rate, step := range map[float64]int{0.5: 1, 7: 1, 200: 4} {
		synctest.Test(t, func(t *testing.T) {
			store, courier, began := storeOf(t, storetest.Letters("declined", 500)...), &fakeCourier{}, time.Now()
			_, err := redriveAll(t, store, courier, deadletter.RedriveOptions{Rate: rate})
			require.NoError(t, err)
			for i, most := 0, int(rate)+step; i+most < len(courier.times); i++ {
				require.GreaterOrEqual(t, courier.times[i+most].Sub(courier.times[i]), time.Second, "rate %v", rate)
			}
			assert.InEpsilon(t, 500/rate, time.Since(began).Seconds(), 0.02, "rate %v", rate)
		})
	}
}

func TestADeadlineUnderARateIsReportedAsOne(t *testing.T) {
	pipelineTest(t, func(t *testing.T, store *fakeStore, courier *fakeCourier) {
		ctx, cancel := context.WithTimeout(t.Context(), 2500*time.Millisecond)
		defer cancel()
		result, err := deadletter.Redrive(ctx, storetest.SelectAll(t, store), courier, deadletter.RedriveOptions{Rate: 1})
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, 3, result.Done)
	})
}

func TestLettersThatCannotBeSentStayAndHoldUpNoOthers(t *testing.T) {
	pipelineTest(t, func(t *testing.T, store *fakeStore, courier *fakeCourier) {
		store.entries[2].Topic = ""
		first := store.entries[2].ID
		courier.receive = func(_ int, letter deadletter.Letter) error {
			if letter.Header(deadletter.UUIDHeader) == "declined-50" {
				return fmt.Errorf("%w: too large", deadletter.ErrUndeliverable)
			}
			return nil
		}
		var last deadletter.Result
		result, err := redriveAll(t, store, courier, deadletter.RedriveOptions{Progress: func(r deadletter.Result) { last = r }})
		require.ErrorIs(t, err, deadletter.ErrUndeliverable)
		assert.ErrorContains(t, err, first)
		assert.Equal(t, deadletter.Result{Selected: 100, Done: 98, Skipped: 2}, result)
		assert.Equal(t, result, last)
		assert.Equal(t, []string{"declined-3", "declined-50"}, store.uuids())
	})
}

func TestAnotherToolsLettersGoWithoutItsHeadersAndWithOneWarning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		letter := deadletter.Raw{Message: headers("tenant", "acme", "kafka_dlt-original-topic", "orders", "retry_topic-attempts", "\x04"), Identity: "m"}.Letter()
		store, courier := storeOf(t, letter, letter), &fakeCourier{}
		var log bytes.Buffer
		_, err := redriveAll(t, store, courier, deadletter.RedriveOptions{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		require.NoError(t, err)
		assert.Equal(t, headers("tenant", "acme"), courier.sent[0].Message)
		assert.NotEqual(t, courier.sent[0].ID, courier.sent[1].ID)
		assert.Equal(t, 1, strings.Count(log.String(), "every consumer of topic orders"))
	})
}

func TestANewPayloadMayBeEmpty(t *testing.T) {
	pipelineTest(t, func(t *testing.T, store *fakeStore, courier *fakeCourier) {
		selection := storetest.Select(t, store, deadletter.Filter{Limit: 1}, 1)
		_, err := deadletter.Redrive(t.Context(), selection, courier, deadletter.RedriveOptions{Payload: []byte{}})
		require.NoError(t, err)
		assert.Equal(t, []byte{}, courier.sent[0].Payload)
		assert.WithinDuration(t, time.Now(), courier.sent[0].EditedAt, time.Second)
	})
}

func TestANewPayloadIsRefusedForTwoLettersWithOneID(t *testing.T) {
	pipelineTest(t, func(t *testing.T, store *fakeStore, courier *fakeCourier) {
		store.entries[1].ID = store.entries[0].ID
		selection := storetest.Select(t, store, deadletter.Filter{IDs: []string{store.entries[0].ID}}, 2)
		_, err := deadletter.Redrive(t.Context(), selection, courier, deadletter.RedriveOptions{Payload: []byte("mended")})
		assert.ErrorContains(t, err, "for one letter, and 2 are selected")
		assert.Empty(t, courier.sent)
	})
}

func TestBadOptionsSendNothing(t *testing.T) {
	pipelineTest(t, func(t *testing.T, store *fakeStore, courier *fakeCourier) {
		for _, opts := range []deadletter.RedriveOptions{{Rate: -1}, {Rate: math.NaN()}, {Canaries: -1}, {CanaryTimeout: -1}, {Payload: []byte("x")}} {
			_, err := redriveAll(t, store, courier, opts)
			assert.ErrorContains(t, err, "redrive: ", "%+v", opts)
		}
		assert.Empty(t, courier.sent)
	})
}

func TestALetterThatIsInTheQueueTwiceIsSentOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		letters := storetest.Letters("declined", 12)
		later, refused := letters[0], letters[1]
		later.FailedAt = later.FailedAt.Add(time.Second)
		store := storeOf(t, slices.Concat(letters[:3], letters, letters[:2], []deadletter.Letter{later})...)
		courier := &fakeCourier{receive: func(_ int, letter deadletter.Letter) error {
			if letter.ID == refused.ID {
				return deadletter.ErrUndeliverable
			}
			return nil
		}}

		result, err := redriveAll(t, store, courier, deadletter.RedriveOptions{})
		require.ErrorIs(t, err, deadletter.ErrUndeliverable)
		assert.Equal(t, deadletter.Result{Selected: 18, Done: 15, Skipped: 3}, result)
		assert.Len(t, courier.sent, 12, "eleven letters, and another failure of the first")
		assert.Equal(t, slices.Repeat([]string{"declined-2"}, 3), store.uuids())
	})
}
