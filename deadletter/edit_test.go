package deadletter_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/storetest"
)

func shout(_ context.Context, letter *deadletter.Letter) ([]byte, error) {
	if bytes.HasSuffix(letter.Payload, []byte("-7")) {
		return nil, errors.New("no such field")
	}
	return bytes.ToUpper(letter.Payload), nil
}

func TestATransformSavesEachOriginalBeforeItsEditGoes(t *testing.T) {
	pipelineTest(t, func(t *testing.T, store *fakeStore, courier *fakeCourier) {
		saved := map[string][]byte{}
		courier.consume(0, func(edit deadletter.Letter) bool {
			assert.Equal(t, bytes.ToUpper(saved[edit.EditOf]), edit.Payload)
			return false
		})
		result, err := redriveAll(t, store, courier, deadletter.RedriveOptions{Transform: shout, SaveOriginals: func(originals []deadletter.Letter) error {
			for _, original := range originals {
				saved[original.ID] = original.Payload
			}
			return nil
		}})
		require.ErrorContains(t, err, "no such field")
		assert.Equal(t, deadletter.Result{Selected: 100, Done: 99, Skipped: 1}, result)
		assert.Equal(t, []string{"declined-7"}, store.uuids())
	})
}

func TestAnEditThatFailsIsWithdrawnSoThatOnlyItsOriginalStays(t *testing.T) {
	pipelineTest(t, func(t *testing.T, store *fakeStore, courier *fakeCourier) {
		courier.consume(5*time.Second, func(edit deadletter.Letter) bool {
			fails := bytes.HasSuffix(edit.Payload, []byte("-2"))
			if fails {
				storetest.Add(t, store, edit)
			}
			return fails
		})
		result, err := redriveAll(t, store, courier, deadletter.RedriveOptions{Transform: shout})
		assert.True(t, requireCanaryError(t, err).CameBack)
		assert.Len(t, courier.sent, 5)
		assert.Equal(t, []int{4, 1}, []int{result.Done, result.Kept})
		assert.Equal(t, []string{"declined-2", "declined-6"}, store.uuids()[:2])
		assert.Len(t, store.uuids(), 96)
	})
}

func TestASlowConsumerOrAnInterruptLeavesNoOriginalOfAHandledEdit(t *testing.T) {
	for limit, done := range map[time.Duration]int{time.Hour: 99, time.Minute: 9} {
		pipelineTest(t, func(t *testing.T, store *fakeStore, courier *fakeCourier) {
			courier.consume(10*time.Second, never)
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			defer cancel()
			opts := deadletter.RedriveOptions{Transform: shout, Logger: slog.New(slog.DiscardHandler)}
			result, _ := deadletter.Redrive(ctx, storetest.SelectAll(t, store), courier, opts)
			assert.Equal(t, deadletter.Result{Selected: 100, Done: done, Skipped: 1}, result)
			assert.Len(t, courier.sent, done)
		})
	}
}

func TestNoEditGoesIfItsOriginalCannotBeSaved(t *testing.T) {
	pipelineTest(t, func(t *testing.T, store *fakeStore, courier *fakeCourier) {
		courier.consume(0, never)
		_, err := redriveAll(t, store, courier, deadletter.RedriveOptions{Transform: shout, SaveOriginals: func([]deadletter.Letter) error { return errFault }})
		require.ErrorIs(t, err, errFault)
		assert.Empty(t, courier.sent)
		assert.Len(t, store.uuids(), 100)
	})
}
