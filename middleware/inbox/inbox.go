// Package inbox makes a handler's writes to a database take effect once, however
// often its message is delivered. The writes and the message's key commit in one
// transaction, and a message whose key is there already gets no call.
//
// It works with any database/sql driver for PostgreSQL or SQLite, and links none.
package inbox

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/internal/attempt"
	"github.com/mulligan/mulligan/internal/wait"
	"github.com/mulligan/mulligan/retry"
)

const defaultRetention = 30 * 24 * time.Hour

var (
	errNoKey = errors.New("inbox: the message has an empty key, so it cannot be told from others: " +
		"have its producer set a UUID, or take Config.Key from its content")
	errBeforeRetry = errors.New("inbox: its middleware must come after middleware.Retry, or it would commit failed attempts")
)

// Config says how an [Inbox] recognises a message. Every field is optional.
type Config struct {
	// Key returns what all copies of a message share, and no other message of its
	// consumer has. The default is the message's UUID.
	Key func(*message.Message) (string, error)
	// Retention is how long a key is remembered. The default is 30 days.
	Retention time.Duration
	// Logger is told when old keys cannot be removed. The default is [slog.Default].
	Logger *slog.Logger
}

// Inbox is safe for concurrent use. Each consumer has keys of its own, so several can share one.
type Inbox struct {
	key       func(*message.Message) (string, error)
	retention time.Duration
	db        *database
	trimmer   trimmer
}

// New creates the table mulligan_inbox in db, unless it is there. ctx is for this call only.
func New(ctx context.Context, db *sql.DB, cfg Config) (*Inbox, error) {
	if cfg.Retention < 0 {
		return nil, fmt.Errorf("inbox: Retention is %v: use a time that outlasts a message's retries", cfg.Retention)
	}
	opened, err := openDatabase(ctx, db)
	if err != nil {
		return nil, fmt.Errorf("inbox: %w", err)
	}
	in := &Inbox{key: cfg.Key, retention: cmp.Or(cfg.Retention, defaultRetention), db: opened}
	in.trimmer.log = cmp.Or(cfg.Logger, slog.Default())
	if in.key == nil {
		in.key = func(msg *message.Message) (string, error) { return msg.UUID, nil }
	}
	return in, nil
}

// Tx returns the transaction of the call that a message's context belongs to, or nil outside
// [Inbox.Middleware]. The handler must not commit it or roll it back.
func Tx(ctx context.Context) *sql.Tx {
	tx, _ := ctx.Value(attempt.TransactionKey{}).(*sql.Tx)
	return tx
}

// Middleware calls handler in a transaction, which commits if it succeeds. Add it after
// middleware.Retry or middleware.InProcess.
//
// The handler's output is stored with the key, and a duplicate returns it again:
// the first delivery may have ended before the router had published it.
func (in *Inbox) Middleware(handler message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		ctx := msg.Context()
		consumer, err := consumerOf(ctx)
		if err != nil {
			return nil, err
		}
		key, err := in.key(msg)
		if err != nil {
			return nil, fmt.Errorf("inbox: find the message's key: %w", err)
		}
		if key == "" {
			return nil, retry.Permanent(errNoKey)
		}

		conn, release, err := in.db.connect(ctx)
		if err != nil {
			return nil, fmt.Errorf("inbox: connect: %w", err)
		}
		defer release()
		output, err := in.callOnce(conn, newRow(consumer, key), handler, msg)
		if err == nil {
			in.trimmer.trimIfDue(ctx, conn)
		}
		return output, err
	}
}

// consumerOf returns the name that a message's key is kept under. It does not depend on the broker.
func consumerOf(ctx context.Context) (string, error) {
	handle := attempt.From(ctx)
	if handle == nil {
		return message.SubscribeTopicFromCtx(ctx) + "-" + message.HandlerNameFromCtx(ctx), nil
	}
	if stage, _ := handle.Stage(); stage == attempt.NotEntered {
		err := retry.Permanent(errBeforeRetry)
		handle.Report(err) // Retry is not there to do so
		return "", err
	}
	return handle.Rules.Name, nil
}

func (in *Inbox) callOnce(conn *sql.Conn, r row, handler message.HandlerFunc, msg *message.Message) ([]*message.Message, error) {
	ctx := msg.Context()
	tx, err := conn.BeginTx(ctx, nil)
	if err != nil {
		return nil, fmt.Errorf("inbox: begin: %w", err)
	}
	defer func() { _ = tx.Rollback() }() // it fails after a commit, or with the connection

	first, err := r.claim(ctx, tx, time.Now().Add(in.retention))
	if err != nil {
		return nil, fmt.Errorf("inbox: note the message's key: %w", err)
	}
	if !first {
		return r.replayOutput(tx, msg)
	}

	msg.SetContext(context.WithValue(ctx, attempt.TransactionKey{}, tx))
	defer msg.SetContext(ctx)
	output, err := handler(msg)
	switch {
	case err != nil:
		return nil, err
	case wait.IsClosed(msg.Nacked()):
		return nil, attempt.ErrNacked
	}
	if err := r.storeOutput(ctx, tx, output); err != nil {
		return nil, fmt.Errorf("inbox: store the handler's output: %w", err)
	}
	if err := tx.Commit(); err != nil {
		return nil, fmt.Errorf("inbox: commit: %w", err)
	}
	return output, nil
}
