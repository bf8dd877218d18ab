package bench_test

import (
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/internal/testbrokers"
	"github.com/mulligan/mulligan/internal/testbrokers/server"
	"github.com/mulligan/mulligan/middleware"
)

const singleRows, batchedRows = "one row a call", "500 rows a call"

const rowSize = 100

// BenchmarkBatches inserts a row into PostgreSQL for each message, and reports how many times faster
// that is in batches. Both have the same concurrency: one call at a time, and then the default.
func BenchmarkBatches(b *testing.B) {
	database := startDurablePostgres(b)
	onEachBroker(b, func(b *testing.B, k kind) {
		for _, calls := range []int{1, 16} {
			b.Run(strconv.Itoa(calls), func(b *testing.B) {
				var single, batched []float64
				for b.Loop() {
					single = append(single, insertRate(b, k, database, singleRows, calls, 20_000))
					batched = append(batched, insertRate(b, k, database, batchedRows, calls, 100_000))
				}
				b.Logf("rows a second: %.0f singly, %.0f in batches", single, batched)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(median(single), "single/s")
				b.ReportMetric(median(batched), "batched/s")
				b.ReportMetric(median(batched)/median(single), "ratio")
			})
		}
	})
}

// startDurablePostgres returns the URL of one that syncs each commit to disk, as PostgreSQL does by default and that of the tests does not.
func startDurablePostgres(b *testing.B) string {
	s, err := server.Start(b.Context(), server.Postgres, b.TempDir())
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, s.Stop()) })
	url := s.Env[testbrokers.EnvPostgres]
	db, err := sql.Open("pgx", url)
	require.NoError(b, err)
	defer db.Close()
	for _, statement := range []string{"ALTER SYSTEM RESET fsync", "SELECT pg_reload_conf()"} {
		_, err := db.ExecContext(b.Context(), statement)
		require.NoError(b, err)
	}
	require.Eventually(b, func() bool {
		var fsync string
		return db.QueryRowContext(b.Context(), "SHOW fsync").Scan(&fsync) == nil && fsync == "on"
	}, time.Minute, 10*time.Millisecond)
	return url
}

func insertRate(b *testing.B, k kind, database, contender string, calls, count int) float64 {
	tr := trial{Contender: contender, Queue: newQueue(b, k, 0), Work: work{Count: count}, Database: database}
	tr.Queue.Concurrency = calls
	defer tr.Queue.discard(b)
	db, err := sql.Open("pgx", tr.Database)
	require.NoError(b, err)
	defer db.Close()
	_, err = db.ExecContext(b.Context(), "DROP TABLE IF EXISTS ledger; CREATE TABLE ledger (id bigint PRIMARY KEY, entry bytea NOT NULL)")
	require.NoError(b, err)

	tr.Queue.fill(b, tr.Work, rowSize)
	r := tr.run(b)
	var rows int
	require.NoError(b, db.QueryRowContext(b.Context(), "SELECT count(*) FROM ledger").Scan(&rows))
	require.Equal(b, count, rows)
	return r.Rate
}

func insertEach(ctx context.Context, tr trial, t *tally) error {
	return withDatabase(ctx, tr, t, func(db *sql.DB) message.NoPublishHandlerFunc {
		return func(msg *message.Message) error {
			if _, err := db.ExecContext(msg.Context(), "INSERT INTO ledger VALUES ($1, $2)", idOf(msg), []byte(msg.Payload)); err != nil {
				return err
			}
			return t.handle(msg.Payload)
		}
	})
}

func insertBatches(ctx context.Context, tr trial, t *tally) error {
	return withDatabase(ctx, tr, t, func(db *sql.DB) message.NoPublishHandlerFunc {
		return middleware.Batch(500, 50*time.Millisecond, func(ctx context.Context, msgs []*message.Message) error {
			ids, entries := make([]int64, len(msgs)), make([][]byte, len(msgs))
			for i, msg := range msgs {
				ids[i], entries[i] = idOf(msg), msg.Payload
			}
			if _, err := db.ExecContext(ctx, "INSERT INTO ledger SELECT * FROM unnest($1::bigint[], $2::bytea[])", ids, entries); err != nil {
				return err
			}
			var err error
			for _, msg := range msgs {
				err = errors.Join(err, t.handle(msg.Payload))
			}
			return err
		})
	})
}

func idOf(msg *message.Message) int64 { return int64(binary.BigEndian.Uint32(msg.Payload)) }

func withDatabase(ctx context.Context, tr trial, t *tally, newHandler func(*sql.DB) message.NoPublishHandlerFunc) error {
	db, err := sql.Open("pgx", tr.Database)
	if err != nil {
		return err
	}
	db.SetMaxIdleConns(tr.Queue.Concurrency)
	return errors.Join(runHandler(ctx, tr, t, newHandler(db)), db.Close())
}
