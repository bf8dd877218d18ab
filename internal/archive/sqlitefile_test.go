package archive_test

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/internal/storetest"
	"github.com/mulligan/mulligan/internal/testbrokers"
)

func TestDeletedOrReplacedFileTakesNoLetter(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(path string) error{
		"deleted": os.Remove,
		"replaced": func(path string) error {
			if err := os.WriteFile(path+".restored", nil, 0o600); err != nil {
				return err
			}
			return os.Rename(path+".restored", path)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			location, queue, letters := sqliteURL(t), memoryQueue(t), storetest.Letters("declined", 3)
			store := open(t, location).Store("billing")
			storetest.Add(t, queue, letters...)
			require.NoError(t, lose(strings.TrimPrefix(location, "sqlite://")))

			_, err := store.Collect(t.Context(), queue)
			assert.ErrorContains(t, err, "has been deleted, moved or replaced")
			requireLetters(t, queue, letters...)
			_, err = store.Summary(t.Context())
			assert.ErrorContains(t, err, "has been deleted, moved or replaced")
		})
	}
}

func TestInsertThatHangsEndsWithItsContext(t *testing.T) {
	t.Parallel()
	a := open(t, testbrokers.Postgres(t))
	require.NoError(t, a.Store("billing").CheckWritable(t.Context()))
	blocker, err := a.DB().BeginTx(t.Context(), nil)
	require.NoError(t, err)
	defer func() { assert.NoError(t, blocker.Rollback()) }()
	// Preparing the insert passes this lock, and only running it waits.
	_, err = blocker.Exec(`INSERT INTO mulligan_letters (consumer, id, seq, arrived_at, failed_at, group_id, redrives, digest, letter)
		VALUES ((SELECT name FROM mulligan_consumers), 'held', 0, 0, 0, '', 0, 0, '')`)
	require.NoError(t, err)

	letters := storetest.Letters("declined", 1)
	letters[0].ID = "held"
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ended := make(chan error, 1)
	go func() { ended <- a.Store("billing").Add(ctx, letters) }()
	require.Eventually(t, func() bool {
		var waiting bool
		err := blocker.QueryRow("SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid)))").Scan(&waiting)
		return err == nil && waiting
	}, time.Minute, 10*time.Millisecond)

	cancel()
	select {
	case err := <-ended:
		assert.ErrorIs(t, err, context.Canceled)
	case <-time.After(20 * time.Second):
		assert.Fail(t, "the insert outlives its context")
	}
}
