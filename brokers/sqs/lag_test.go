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

// freezeCounts has the driver see the present counts until catchUp.
func (d desk) freezeCounts() {
	d.provision()
	d.front.LagCounts(time.Hour)
	cursor, err := d.store.Scan(d.Context(), deadletter.ReadOnly)
	require.NoError(d, err)
	require.NoError(d, cursor.Close(d.Context()))
}

func (d desk) catchUp() { d.front.LagCounts(0) }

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
			d := newService(t, "sqs").desk()
			d.freezeCounts()
			d.stock("", 25)
			d.emptyPolls(empty)
			letters, coverage := d.list()
			assert.Len(t, letters, 25)
			assert.Empty(t, coverage.Shortfall)
		})
	}
}

func TestCountThatCatchesUpContradictsEmptyPolls(t *testing.T) {
	s := newService(t, "sqs")
	s.options = []sqs.Option{sqs.WithCountPatience(time.Second)}
	d := s.desk()
	d.freezeCounts()
	d.stock("", 25)
	d.emptyPolls(func(int32) bool {
		d.catchUp()
		return true
	})
	_, coverage := d.list()
	assert.NotEmpty(t, coverage.Shortfall)
}

func TestCountThatLagsAfterAPurgeIsWaitedFor(t *testing.T) {
	d := newService(t, "sqs").desk()
	d.stock("", 5)
	d.freezeCounts()
	result, err := deadletter.Purge(t.Context(), storetest.SelectAll(t, d.store), nil)
	require.NoError(t, err)
	require.Equal(t, deadletter.Result{Selected: 5, Done: 5}, result)

	d.emptyPolls(func(poll int32) bool {
		if poll > 6 {
			d.catchUp()
		}
		return false
	})
	letters, coverage := d.list()
	assert.Empty(t, letters)
	assert.Empty(t, coverage.Shortfall)
}

func TestLaggingCountDoesNotHideTheRestOfAFIFOGroup(t *testing.T) {
	s := newService(t, "sqs&fifo=true")
	s.options = []sqs.Option{sqs.WithCountPatience(time.Second)}
	d := s.desk()
	d.freezeCounts()
	d.stock("A", 15)
	letters, coverage := d.list()
	assert.Len(t, letters, 10)
	assert.Contains(t, coverage.Shortfall, "first letters of each message group")
}

func TestZeroThatAScanHasDisprovedIsUnknown(t *testing.T) {
	s := newService(t, "sqs")
	client := s.open()
	store, err := client.DeadLetters("billing")
	require.NoError(t, err)
	d := desk{s, store}
	d.freezeCounts()
	d.stock("", 2)
	d.list()
	stats, err := client.Stats(t.Context(), "billing")
	require.NoError(t, err)
	assert.Nil(t, stats.DeadLetters)

	_, err = deadletter.Purge(t.Context(), storetest.SelectAll(t, store), nil)
	require.NoError(t, err)
	stats, err = client.Stats(t.Context(), "billing")
	require.NoError(t, err)
	assert.Equal(t, new(0), stats.DeadLetters)
}
