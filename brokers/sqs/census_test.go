package sqs_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers/sqs"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/storetest"
	"github.com/mulligan/mulligan/internal/testbrokers/awsfront"
)

// An archiving pass ends after a fixed time, so it must not spend that on reading.
func TestRemovingBeginsBeforeALongQueueHasBeenRead(t *testing.T) {
	const letters = 300
	s := newService(t, "sqs")
	s.options = []sqs.Option{sqs.WithCensusTime(1500 * time.Millisecond)}
	d := s.desk()
	d.stock("", letters)
	var polls atomic.Int32
	d.front.SetHook(func(_ context.Context, call awsfront.Call) awsfront.Fault {
		if call.Action == "ReceiveMessage" && polls.Add(1) > 8 {
			time.Sleep(2 * time.Second)
		}
		return awsfront.Fault{}
	})
	cursor, err := d.store.Scan(t.Context(), deadletter.Removing)
	require.NoError(t, err)
	first, err := cursor.Next(t.Context())
	require.NoError(t, err)
	assert.Less(t, int(polls.Load()), letters/10)
	d.front.SetHook(nil)
	require.NoError(t, cursor.Remove(t.Context(), first))
	require.NoError(t, cursor.Close(t.Context()))

	result, err := deadletter.Purge(t.Context(), storetest.SelectAll(t, d.store), nil)
	require.NoError(t, err)
	assert.Equal(t, letters-len(first), result.Done)
}
