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

// emptyPolls gives an empty answer to each poll, counted from 1, that is chosen.
func (c *cloud) emptyPolls(choose func(poll int32) bool) {
	var polls atomic.Int32
	c.front.SetHook(func(ctx context.Context, call awsfront.Call) awsfront.Fault {
		if call.Action != "ReceiveMessage" || !choose(polls.Add(1)) {
			return awsfront.Fault{}
		}
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
		return awsfront.Fault{Empty: true}
	})
}

func TestLaggingCountAndEmptyPollsAreNotAnEnd(t *testing.T) {
	t.Parallel()
	for name, empty := range map[string]func(int32) bool{
		"at the start": func(poll int32) bool { return poll <= 3 },
		"half way":     func(poll int32) bool { return poll > 1 && poll <= 5 },
	} {
		t.Run(name, func(t *testing.T) {
			op := newService(t, "sqs").operator()
			op.freezeCounts()
			op.addLetters("", 25)
			op.emptyPolls(empty)
			letters, coverage := op.list()
			assert.Len(t, letters, 25)
			assert.Empty(t, coverage.Shortfall)
		})
	}
}

func TestCountThatCatchesUpContradictsEmptyPolls(t *testing.T) {
	s := newService(t, "sqs")
	s.options = []sqs.Option{sqs.WithCountWait(time.Second)}
	op := s.operator()
	op.freezeCounts()
	op.addLetters("", 25)
	op.emptyPolls(func(int32) bool {
		op.unfreezeCounts()
		return true
	})
	_, coverage := op.list()
	assert.NotEmpty(t, coverage.Shortfall)
}

func TestCountThatLagsAfterAPurgeIsWaitedFor(t *testing.T) {
	op := newService(t, "sqs").operator()
	op.addLetters("", 5)
	op.freezeCounts()
	result, err := deadletter.Purge(t.Context(), storetest.SelectAll(t, op.store), nil)
	require.NoError(t, err)
	require.Equal(t, deadletter.Result{Selected: 5, Done: 5}, result)

	op.emptyPolls(func(poll int32) bool {
		if poll > 6 {
			op.unfreezeCounts()
		}
		return false
	})
	letters, coverage := op.list()
	assert.Empty(t, letters)
	assert.Empty(t, coverage.Shortfall)
}

func TestLaggingCountDoesNotHideTheRestOfAFIFOGroup(t *testing.T) {
	s := newService(t, "sqs&fifo=true")
	s.options = []sqs.Option{sqs.WithCountWait(time.Second)}
	op := s.operator()
	op.freezeCounts()
	op.addLetters("A", 15)
	letters, coverage := op.list()
	assert.Len(t, letters, 10)
	assert.Contains(t, coverage.Shortfall, "first letters of each message group")
}

func TestScanThatHasReadEveryLetterCorrectsALaggingCount(t *testing.T) {
	op := newService(t, "sqs").operator()
	op.freezeCounts()
	op.addLetters("", 3)
	_, coverage := op.list()
	assert.Equal(t, deadletter.Coverage{Size: 3, Scanned: 3, Matched: 3}, coverage)
}
