package sqs_test

import (
	"context"
	"errors"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/storetest"
)

// operator works on a service's dead letters.
type operator struct {
	*service
	store *brokers.DeadLetterQueue
}

func (s *service) operator() operator {
	store, err := s.open().DeadLetters("billing")
	require.NoError(s, err)
	return operator{s, store}
}

// addLetters adds n letters, which have a key each if key is empty.
func (op operator) addLetters(key string, n int) (ids []string) {
	letters := storetest.Letters("declined"+key, n)
	for i := range letters {
		if ids = append(ids, letters[i].Header(deadletter.UUIDHeader)); key != "" {
			letters[i].Key = []byte(key)
		}
	}
	require.NoError(op, op.store.Add(op.Context(), letters))
	return ids
}

func (op operator) list() (letters []deadletter.Letter, coverage deadletter.Coverage) {
	coverage, err := deadletter.Walk(op.Context(), op.store, deadletter.Filter{}, func(letter deadletter.Letter) error {
		letters = append(letters, letter)
		return nil
	})
	require.NoError(op, err)
	return letters, coverage
}

func (op operator) redriveAll(opts deadletter.RedriveOptions) (deadletter.Result, error) {
	return deadletter.Redrive(op.Context(), storetest.SelectAll(op.T, op.store), op.store, opts)
}

func (op operator) mustRedrive(n int, opts deadletter.RedriveOptions) {
	op.Helper()
	result, err := op.redriveAll(opts)
	require.NoError(op, err)
	require.Equal(op, deadletter.Result{Selected: n, Done: n}, result)
}

func (op operator) scanToRemove() deadletter.Cursor {
	cursor, err := op.store.Scan(op.Context(), deadletter.Removing)
	require.NoError(op, err)
	op.Cleanup(func() { assert.NoError(op, cursor.Close(context.Background())) })
	return cursor
}

func readAll(t *testing.T, cursor deadletter.Cursor) (all []deadletter.Entry) {
	for {
		entries, err := cursor.Next(t.Context())
		if errors.Is(err, io.EOF) {
			return all
		}
		require.NoError(t, err)
		all = append(all, entries...)
	}
}

// freezeCounts has the driver see the present counts until unfreezeCounts.
func (op operator) freezeCounts() {
	op.provision()
	op.front.LagCounts(time.Hour)
	cursor, err := op.store.Scan(op.Context(), deadletter.ReadOnly)
	require.NoError(op, err)
	require.NoError(op, cursor.Close(op.Context()))
}

func (op operator) unfreezeCounts() { op.front.LagCounts(0) }

// scanReadOnly begins a scan with no snapshot, whose first poll is then the letters' first receive.
func (op operator) scanReadOnly() deadletter.Cursor {
	cursor, err := op.store.Scan(op.Context(), deadletter.ReadOnly)
	require.NoError(op, err)
	return cursor
}

// operatorAt has no config but the broker's.
func (s *service) operatorAt(queue string) operator {
	bare := &service{cloud: s.cloud, cfg: brokers.Config{Brokers: s.cfg.Brokers}}
	store, err := bare.open().DeadLettersIn("main", queue)
	require.NoError(s, err)
	return operator{bare, store}
}
