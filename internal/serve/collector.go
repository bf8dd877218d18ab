package serve

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"time"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/archive"
)

const (
	// passLength ends a pass over a long queue, so that metrics and alerts get their turn.
	passLength = 10 * time.Second
	// passTimeout ends one that is stuck.
	passTimeout = 2 * time.Minute
	// passGap lets an operator who waits for the queue's lock have it.
	passGap = 300 * time.Millisecond
)

// collector moves one consumer's dead letters into the archive.
type collector struct {
	queue   deadletter.Store
	store   *archive.Store
	log     *slog.Logger
	trouble trouble
	// skipping is set while passes leave other consumers' letters in the queue.
	skipping bool
	// waiting is set while another change keeps passes out.
	waiting bool
}

// collect makes a pass if there may be letters, and reports whether it went
// well and moved any.
func (c *collector) collect(ctx context.Context, queued *int) bool {
	if queued != nil && *queued == 0 {
		c.trouble.note(ctx, nil)
		c.skipping = false
		return false
	}
	if !c.trouble.due() {
		return false
	}
	result, err := c.pass(ctx)
	busy := errors.Is(err, deadletter.ErrBusy)
	if busy && !c.waiting && ctx.Err() == nil {
		c.log.Info("archiving waits for a change to end", "cause", err)
	}
	if c.waiting = busy; busy {
		return false
	}
	c.trouble.note(ctx, err)
	if result.Skipped > 0 && !c.skipping {
		c.log.Warn("leaving letters that name another consumer or topic in the queue", "letters", result.Skipped)
	}
	c.skipping = result.Skipped > 0
	if result.Done > 0 {
		c.log.Info("archived dead letters", "letters", result.Done)
	}
	return result.Done > 0 && err == nil
}

func (c *collector) pass(ctx context.Context) (deadletter.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	if c.trouble.failing {
		// Each pass costs the letters a delivery, so first see that the archive takes a write.
		if err := c.store.CheckWritable(ctx); err != nil {
			return deadletter.Result{}, err
		}
	}
	return c.store.Collect(ctx, brief{c.queue})
}

// brief is a store whose passes end after passLength, as if it held no more.
type brief struct{ deadletter.Store }

func (b brief) Scan(ctx context.Context, access deadletter.Access) (deadletter.Cursor, error) {
	cursor, err := b.Store.Scan(ctx, access)
	if err != nil {
		return nil, err
	}
	return briefCursor{cursor, time.Now().Add(passLength)}, nil
}

type briefCursor struct {
	deadletter.Cursor
	end time.Time
}

func (c briefCursor) Next(ctx context.Context) ([]deadletter.Entry, error) {
	if time.Now().After(c.end) {
		return nil, io.EOF
	}
	return c.Cursor.Next(ctx)
}
