package inbox

import (
	"context"
	"database/sql"
	"log/slog"
	"sync"
	"time"
)

const (
	trimEvery = time.Minute
	// trimAtOnce bounds what one message waits for.
	trimAtOnce = 1000
)

// trimmer removes expired keys as messages come, so an inbox has no goroutine to stop.
type trimmer struct {
	log *slog.Logger

	mu  sync.Mutex
	due time.Time
}

func (t *trimmer) trimIfDue(ctx context.Context, conn *sql.Conn) {
	if !t.mu.TryLock() {
		return
	}
	defer t.mu.Unlock()
	now := time.Now()
	if now.Before(t.due) {
		return
	}
	removed, err := removeExpired(ctx, conn, now)
	if err != nil && ctx.Err() == nil {
		t.log.Warn("cannot remove old keys from mulligan_inbox; trying again later", "error", err)
	}
	// If there may be more, the next message goes on.
	if removed < trimAtOnce {
		t.due = now.Add(trimEvery)
	}
}

func removeExpired(ctx context.Context, conn *sql.Conn, now time.Time) (int64, error) {
	result, err := conn.ExecContext(ctx, `DELETE FROM mulligan_inbox WHERE expires_at < $1 AND (consumer, key_sha256) IN
		(SELECT consumer, key_sha256 FROM mulligan_inbox WHERE expires_at < $1 ORDER BY expires_at LIMIT $2)`, now.Unix(), trimAtOnce)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}
