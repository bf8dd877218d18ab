package sqs_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers/sqs"
	"github.com/mulligan/mulligan/deadletter"
)

func TestCanariesWithNoReceiptsAreNotTakenForArrivals(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"sqs", "sqs&fifo=true"} {
		t.Run(kind, func(t *testing.T) {
			op := newService(t, kind).otherToolsOperator()
			op.addMovedLetters(15)
			op.freezeCounts()
			op.mustRedrive(15, deadletter.RedriveOptions{Canaries: 3, CanaryTimeout: 3 * time.Second})
		})
	}
}

func TestCanaryThatComesBackIsFoundBehindUnreadLetters(t *testing.T) {
	t.Parallel()
	for kind, letters := range map[string]int{"sqs": 150, "sqs&fifo=true": 15} {
		t.Run(kind, func(t *testing.T) {
			op := newService(t, kind).otherToolsOperator()
			op.addMovedLetters(letters)
			if kind == "sqs" {
				op.freezeCounts()
			}
			defer op.keepFailing()()
			result, err := op.redriveAll(deadletter.RedriveOptions{Canaries: 3})
			var stopped *deadletter.CanaryError
			require.ErrorAs(t, err, &stopped)
			assert.True(t, stopped.CameBack)
			assert.Equal(t, 3, result.Done)
		})
	}
}

func TestLettersReadAheadBeyondMemoryAreStillReturnedOnce(t *testing.T) {
	s := newService(t, "sqs")
	s.options = []sqs.Option{sqs.WithReadAhead(1)}
	op := s.operator()
	op.addLetters("", 45)
	cursor := op.scanToRemove()
	op.addLetters("late", 1)
	eventually(t, "the arrival", func() bool {
		arrivals, err := cursor.Arrivals(t.Context())
		require.NoError(t, err)
		return arrivals == 1
	})
	entries := readAll(t, cursor)
	assert.Len(t, entries, 45)
	assert.Empty(t, cursor.Shortfall())
	require.NoError(t, cursor.Remove(t.Context(), entries))
}
