package deadletter_test

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
)

// answer makes the courier's consumer handle the first few letters, and fail the rest.
func (c *fakeCourier) answer(handled int) {
	c.receipts = make(fakeReceipts, 100)
	c.receive = func(n int, letter deadletter.Letter) error {
		if n > handled || letter.Probe == deadletter.ProbeCanary {
			c.receipts <- letter.Receipt(n <= handled)
		}
		return nil
	}
}

func requireCanaryError(t *testing.T, err error) (refusal *deadletter.CanaryError) {
	t.Helper()
	require.ErrorAs(t, err, &refusal)
	return refusal
}

func TestCanariesGoFirstAndTheRestAreWatched(t *testing.T) {
	for _, canaries := range []int{1, 15, 100, 101} {
		pipelineTest(t, func(t *testing.T, store *fakeStore, courier *fakeCourier) {
			courier.answer(100)
			began := time.Now()
			result, err := redriveAll(t, store, courier, deadletter.RedriveOptions{Canaries: canaries})
			require.NoError(t, err)
			assert.Equal(t, 100, result.Done)
			for i, letter := range courier.sent {
				assert.Equal(t, map[bool]deadletter.Probe{true: deadletter.ProbeCanary, false: deadletter.ProbeWatched}[i < canaries], letter.Probe)
			}
			assert.Less(t, time.Since(began), 2*time.Second, "receipts end the wait")
		})
	}
}

func TestOneCanaryThatComesBackStopsTheRedrive(t *testing.T) {
	for canaries, sent := range map[int]int{3: 3, 200: 100} {
		pipelineTest(t, func(t *testing.T, store *fakeStore, courier *fakeCourier) {
			courier.answer(sent - 1)
			result, err := redriveAll(t, store, courier, deadletter.RedriveOptions{Canaries: canaries})
			assert.True(t, requireCanaryError(t, err).CameBack)
			assert.Equal(t, sent, result.Done)
			assert.Len(t, store.uuids(), 100-sent)
		})
	}
}

func TestTheReceiptsOfAnotherRedriveAreNoEvidence(t *testing.T) {
	pipelineTest(t, func(t *testing.T, store *fakeStore, courier *fakeCourier) {
		courier.receipts = make(fakeReceipts, 2)
		for _, handled := range []bool{true, false} {
			courier.receipts <- deadletter.Receipt{Version: 1, Run: "another", ID: store.entries[0].ID, Handled: handled}
		}
		began := time.Now()
		result, err := redriveAll(t, store, courier, deadletter.RedriveOptions{Canaries: 1})
		assert.False(t, requireCanaryError(t, err).CameBack)
		assert.ErrorContains(t, err, "1 of 1 canaries had no receipt after 30s")
		assert.GreaterOrEqual(t, time.Since(began), 30*time.Second)
		assert.Equal(t, 1, result.Done)
	})
}

func TestASkippedLetterIsNoCanary(t *testing.T) {
	pipelineTest(t, func(t *testing.T, store *fakeStore, courier *fakeCourier) {
		courier.receipts = make(fakeReceipts)
		courier.receive = func(n int, _ deadletter.Letter) error {
			if n == 1 {
				return deadletter.ErrUndeliverable
			}
			return nil
		}
		result, err := redriveAll(t, store, courier, deadletter.RedriveOptions{Canaries: 1})
		assert.False(t, requireCanaryError(t, err).CameBack)
		assert.Equal(t, deadletter.Result{Selected: 100, Done: 1, Skipped: 1}, result)
	})
}

func TestTheWatchStopsARedriveUpToItsLastLetter(t *testing.T) {
	for _, handled := range []int{20, 99} {
		pipelineTest(t, func(t *testing.T, store *fakeStore, courier *fakeCourier) {
			courier.answer(handled)
			result, err := redriveAll(t, store, courier, deadletter.RedriveOptions{Canaries: 2, Rate: 10})
			assert.True(t, requireCanaryError(t, err).CameBack)
			assert.Equal(t, handled+1, result.Done)
		})
	}
}

func TestARedriveThatCannotHearReceiptsStops(t *testing.T) {
	pipelineTest(t, func(t *testing.T, store *fakeStore, courier *fakeCourier) {
		courier.receipts = make(fakeReceipts)
		time.AfterFunc(time.Second, func() { close(courier.receipts) })
		result, err := redriveAll(t, store, courier, deadletter.RedriveOptions{Canaries: 2})
		assert.ErrorIs(t, err, errFault)
		assert.Equal(t, 2, result.Done)
	})
}

func TestWithNoReceiptsARedriveWaitsOutTheTimeoutAndGoesOn(t *testing.T) {
	pipelineTest(t, func(t *testing.T, store *fakeStore, courier *fakeCourier) {
		result, err := redriveAll(t, store, courier, deadletter.RedriveOptions{Canaries: 2, CanaryTimeout: time.Minute})
		require.NoError(t, err)
		assert.Equal(t, 100, result.Done)
		assert.GreaterOrEqual(t, courier.times[2].Sub(courier.times[1]), time.Minute)
	})
}

func TestWithNoReceiptsAnyArrivalStopsTheRedrive(t *testing.T) {
	pipelineTest(t, func(t *testing.T, store *fakeStore, courier *fakeCourier) {
		time.AfterFunc(20*time.Second, func() { assert.NoError(t, store.Add(context.Background(), make([]deadletter.Letter, 1))) })
		result, err := redriveAll(t, store, courier, deadletter.RedriveOptions{Canaries: 2})
		assert.True(t, requireCanaryError(t, err).CameBack)
		assert.Equal(t, 2, result.Done)
	})
}

func TestReceiptsKeepFormatVersion1(t *testing.T) {
	for name, handled := range map[string]bool{"receipt-handled.json": true, "receipt-failed.json": false} {
		data, err := json.Marshal(redrivenRecord().Receipt(handled))
		require.NoError(t, err)
		assert.Equal(t, golden(t, name), string(data))
	}
}

func TestEveryLetterThatComesBackIsCounted(t *testing.T) {
	pipelineTest(t, func(t *testing.T, store *fakeStore, courier *fakeCourier) {
		courier.answer(0)
		result, err := redriveAll(t, store, courier, deadletter.RedriveOptions{Canaries: 3})
		assert.True(t, requireCanaryError(t, err).CameBack)
		assert.Equal(t, deadletter.Result{Selected: 100, Done: 3, CameBack: 3}, result)
	})
}

func TestCanariesSpeakForTheirOwnConsumerAlone(t *testing.T) {
	pipelineTest(t, func(t *testing.T, store *fakeStore, courier *fakeCourier) {
		store.entries[1].Topic, store.entries[50].Topic = "refunds", "refunds"
		courier.answer(100)
		result, err := redriveAll(t, store, courier, deadletter.RedriveOptions{Canaries: 3})
		require.ErrorIs(t, err, deadletter.ErrUndeliverable)
		assert.Equal(t, deadletter.Result{Selected: 100, Done: 98, Skipped: 2}, result)
		assert.Equal(t, []string{"declined-2", "declined-51"}, store.uuids())
	})
}
