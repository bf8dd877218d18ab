package sqs_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/storetest"
)

func TestZeroThatAScanHasDisprovedIsUnknown(t *testing.T) {
	s := newService(t, "sqs")
	client := s.open()
	store, err := client.DeadLetters("billing")
	require.NoError(t, err)
	op := operator{s, store}
	op.freezeCounts()
	op.addLetters("", 2)
	op.list()
	stats, err := client.Stats(t.Context(), "billing")
	require.NoError(t, err)
	assert.Nil(t, stats.DeadLetters)

	_, err = deadletter.Purge(t.Context(), storetest.SelectAll(t, store), nil)
	require.NoError(t, err)
	stats, err = client.Stats(t.Context(), "billing")
	require.NoError(t, err)
	assert.Equal(t, new(0), stats.DeadLetters)
}

func TestStatsReceiveNothingAndGiveNoZeroForWorkInFlight(t *testing.T) {
	t.Parallel()
	for kind, want := range map[string]brokers.Stats{
		"sqs":                  {Backlog: new(1), InFlight: new(1), Waiting: new(0), DeadLetters: new(3), Retention: 14 * 24 * time.Hour},
		"sqs&retry=visibility": {DeadLetters: new(3), Retention: 14 * 24 * time.Hour},
	} {
		t.Run(kind, func(t *testing.T) {
			op := newService(t, kind).operator()
			op.addLetters("", 3)
			op.receive(op.dlq, 60)
			op.publish(order("1"))
			op.receive(op.queue, 60)
			stats, err := op.open().Stats(t.Context(), "billing")
			require.NoError(t, err)
			assert.Equal(t, want, stats)
			assert.Zero(t, op.front.Calls()["ReceiveMessage"])
		})
	}
}
