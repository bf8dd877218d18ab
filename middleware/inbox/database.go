package inbox

import (
	"context"
	"database/sql"
	"fmt"
	"sync"
	"time"

	"github.com/mulligan/mulligan/retry"
)

// Schema is what [New] runs if the table is missing. Where a service may not create
// tables, put it in a migration. It is the same for PostgreSQL and SQLite.
const Schema = `CREATE TABLE IF NOT EXISTS mulligan_inbox (
	consumer   TEXT   NOT NULL,
	key_sha256 BYTEA  NOT NULL,
	expires_at BIGINT NOT NULL, -- in Unix seconds
	output     BYTEA,
	PRIMARY KEY (consumer, key_sha256)
);
CREATE INDEX IF NOT EXISTS mulligan_inbox_expiry ON mulligan_inbox (expires_at);`

// database hands out connections that are ready to write.
type database struct {
	pool *sql.DB
	// turn has an element while a connection is out. It is nil but on SQLite, which has one writer at a time.
	turn chan struct{}
}

func openDatabase(ctx context.Context, pool *sql.DB) (*database, error) {
	db := &database{pool: pool}
	// Only SQLite knows this statement, and unlike a SELECT it cannot fail on another writer's lock.
	if _, err := pool.ExecContext(ctx, "PRAGMA busy_timeout"); err == nil {
		db.turn = make(chan struct{}, 1)
	}
	conn, release, err := db.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	return db, createTable(ctx, conn)
}

func createTable(ctx context.Context, conn *sql.Conn) error {
	exists := func() bool {
		_, err := conn.ExecContext(ctx, "SELECT consumer, key_sha256, expires_at, output FROM mulligan_inbox LIMIT 0")
		return err == nil
	}
	if exists() {
		return nil
	}
	// On PostgreSQL, all but one of the processes that create it at once get an error.
	if _, err := conn.ExecContext(ctx, Schema); err != nil && !exists() {
		return fmt.Errorf("create the table mulligan_inbox (inbox.Schema does that in a migration): %w", err)
	}
	return nil
}

func (db *database) connect(ctx context.Context) (conn *sql.Conn, release func(), err error) {
	leave, err := db.takeTurn(ctx)
	if err != nil {
		return nil, nil, err
	}
	conn, err = db.pool.Conn(ctx)
	if err != nil {
		leave()
		return nil, nil, err
	}
	release = func() {
		_ = conn.Close() // it only goes back to the pool
		leave()
	}
	if db.turn == nil {
		return conn, release, nil
	}
	if err := waitForOtherWriters(ctx, conn); err != nil {
		release()
		return nil, nil, err
	}
	return conn, release, nil
}

// takeTurn also leaves when ctx ends, since that rolls back even a handler that hangs.
func (db *database) takeTurn(ctx context.Context) (leave func(), err error) {
	if db.turn == nil {
		return func() {}, nil
	}
	select {
	case db.turn <- struct{}{}:
	case <-ctx.Done():
		// Another message has taken the time, so this one spends no attempt.
		return nil, retry.Defer(fmt.Errorf("other calls kept the SQLite database: %w", ctx.Err()), time.Second)
	}
	free := sync.OnceFunc(func() { <-db.turn })
	stop := context.AfterFunc(ctx, free)
	return func() {
		stop()
		free()
	}, nil
}

// waitForOtherWriters is for SQLite, which by default fails at once when it meets another's lock.
func waitForOtherWriters(ctx context.Context, conn *sql.Conn) error {
	var milliseconds int
	if err := conn.QueryRowContext(ctx, "PRAGMA busy_timeout").Scan(&milliseconds); err != nil || milliseconds > 0 {
		return err
	}
	_, err := conn.ExecContext(ctx, "PRAGMA busy_timeout = 30000")
	return err
}
