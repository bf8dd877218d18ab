package archive

import (
	"context"
	"errors"
	"time"
)

// writeTx is one write to a consumer's letters. It keeps the counts that let an
// overview of a million letters read only a few rows.
type writeTx struct {
	executor
	// consumer is a key.
	consumer string
	now      int64
	lastSeq  int64

	groups map[string]groupChange
	// arrivals counts letters by the minute of their failure.
	arrivals map[int64]int
}

type groupChange struct {
	pattern string
	by      int
}

// write runs work with no other write to this consumer, in any process.
func (s *Store) write(ctx context.Context, work func(*writeTx) error) error {
	s, err := s.bound(ctx, writing)
	if err != nil {
		return err
	}
	s.archive.addWritten(s.key)
	return fault("write to", s.archive.transact(ctx, func(tx executor) error {
		l := &writeTx{executor: tx, consumer: s.key, now: time.Now().UnixMilli(), groups: map[string]groupChange{}, arrivals: map[int64]int{}}
		const lock = "UPDATE mulligan_consumers SET last_seq = last_seq WHERE name = ? RETURNING last_seq, (SELECT version FROM mulligan_schema)"
		var version int
		if err := tx.one(ctx, lock, []any{s.key}, &l.lastSeq, &version); err != nil {
			return err
		}
		if version == 0 {
			return errors.New("the consumer has gone from it, as when it is restored: try again")
		}
		// A later release may have migrated the archive since this one opened it.
		if err := s.archive.refuseNewer(version); err != nil {
			return err
		}
		if err := work(l); err != nil {
			return err
		}
		return l.saveCounts(ctx)
	}))
}

func (w *writeTx) opened(r row) {
	w.groups[r.group] = groupChange{r.pattern, w.groups[r.group].by + 1}
}

func (w *writeTx) closed(group string) {
	w.groups[group] = groupChange{w.groups[group].pattern, w.groups[group].by - 1}
}

func (w *writeTx) arrived(r row) {
	at := r.failedAt()
	if at == never || at > w.now {
		at = w.now
	}
	w.arrivals[at-at%time.Minute.Milliseconds()]++
}

func (w *writeTx) saveCounts(ctx context.Context) error {
	total := 0
	for id, change := range w.groups {
		total += change.by
		var left int
		err := w.one(ctx, `INSERT INTO mulligan_groups (consumer, id, pattern, unresolved) VALUES (?, ?, ?, ?)
			ON CONFLICT (consumer, id) DO UPDATE SET unresolved = mulligan_groups.unresolved + excluded.unresolved RETURNING unresolved`,
			[]any{w.consumer, id, asBytes(change.pattern), change.by}, &left)
		if err == nil && left == 0 {
			_, err = w.exec(ctx, "DELETE FROM mulligan_groups WHERE consumer = ? AND id = ?", w.consumer, id)
		}
		if err != nil {
			return err
		}
	}
	for minute, count := range w.arrivals {
		_, err := w.exec(ctx, `INSERT INTO mulligan_arrivals (consumer, minute, letters) VALUES (?, ?, ?)
			ON CONFLICT (consumer, minute) DO UPDATE SET letters = mulligan_arrivals.letters + excluded.letters`, w.consumer, minute, count)
		if err != nil {
			return err
		}
	}
	_, err := w.exec(ctx, "UPDATE mulligan_consumers SET last_seq = ?, unresolved = unresolved + ? WHERE name = ?", w.lastSeq, total, w.consumer)
	return err
}
