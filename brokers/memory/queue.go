package memory

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mulligan/mulligan/internal/timeline"
)

// queue holds one consumer's messages and its waiting retries.
type queue struct {
	// strictReader is taken by the one stream that may read under strict ordering.
	strictReader chan struct{}
	// lock is taken by the one operator who may remove letters.
	lock chan struct{}

	// unsettled counts the messages that were taken, and that a consumer still has.
	unsettled atomic.Int64

	mu      sync.Mutex
	ready   []stored
	waiting timeline.Timeline[stored]
	pushed  int
	// retried is set if the last message taken was a retry.
	retried bool
	// changed is made by whoever waits, and closed by the next change.
	changed chan struct{}

	// notes are the consumer's control notes, and notesChanged is closed by their next change.
	notes        map[string][]byte
	notesChanged chan struct{}
}

func (q *queue) push(msgs ...stored) {
	q.locked(func() { q.ready, q.pushed = append(q.ready, msgs...), q.pushed+len(msgs) })
}

func (q *queue) pushFront(msgs []stored) {
	q.locked(func() { q.ready = slices.Concat(msgs, q.ready) })
}

func (q *queue) pushAt(due time.Time, msg stored) {
	q.locked(func() { q.waiting.Add(due, msg) })
}

// locked runs apply under the lock, and wakes whoever waits for a change.
func (q *queue) locked(apply func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	apply()
	if q.changed != nil {
		close(q.changed)
		q.changed = nil
	}
}

// take waits for messages and removes up to limit.
func (q *queue) take(ctx context.Context, limit int) ([]stored, error) {
	for {
		q.mu.Lock()
		taken := q.takeNow(limit)
		if len(taken) > 0 {
			q.unsettled.Add(int64(len(taken)))
			q.mu.Unlock()
			return taken, nil
		}
		if q.changed == nil {
			q.changed = make(chan struct{})
		}
		changed, alarm := q.changed, q.waiting.Alarm()
		q.mu.Unlock()

		select {
		case <-changed:
		case <-alarm:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// takeNow lets due retries and new messages take turns, so that neither starves.
func (q *queue) takeNow(limit int) (taken []stored) {
	for len(taken) < limit {
		var msg stored
		due := false
		if q.waiting.Len() > 0 && (!q.retried || len(q.ready) == 0) {
			msg, due = q.waiting.Pop(time.Now())
		}
		if !due && len(q.ready) == 0 {
			break
		} else if !due {
			msg, q.ready[0], q.ready = q.ready[0], stored{}, q.ready[1:]
		}
		taken, q.retried = append(taken, msg), due
	}
	return taken
}
