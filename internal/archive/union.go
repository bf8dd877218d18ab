package archive

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mulligan/mulligan/deadletter"
)

// With returns a store of the letters in s and then those that are still in
// queue. A letter that is removed from the queue gets its note in the archive
// too, and one that is added goes to the archive. The views of s do not narrow the queue.
func (s *Store) With(queue deadletter.Store) Searcher { return union{s, queue} }

type union struct {
	*Store
	queue deadletter.Store
}

func (u union) Scan(ctx context.Context, access deadletter.Access) (deadletter.Cursor, error) {
	return u.Search(ctx, access, deadletter.Filter{})
}

// Search takes the queue first. Letters move from there to the archive, so in the
// other order one could be in neither. A scan that only reads follows those that
// move meanwhile, and so may also return some that arrived after it began. None
// moves during a scan that removes, which has the queue's lock.
func (u union) Search(ctx context.Context, access deadletter.Access, filter deadletter.Filter) (deadletter.Cursor, error) {
	queued, err := u.queue.Scan(ctx, access)
	if err != nil {
		return nil, err
	}
	c := &unionCursor{Cursor: queued, began: time.Now().UnixMilli()}
	if c.archived, err = u.openCursor(ctx, access, filter); err != nil {
		return nil, errors.Join(err, queued.Close(context.WithoutCancel(ctx)))
	}
	if access == deadletter.ReadOnly {
		c.seen = newSeenSet()
	}
	return c, nil
}

// queuedPrefix starts the handles of the queue's cursor.
const queuedPrefix = "q"

// unionCursor reads the archive, then the queue, then what was archived meanwhile.
type unionCursor struct {
	deadletter.Cursor
	archived *cursor
	began    int64
	// inQueue is set once the archive has been read.
	inQueue bool
	// fromQueue counts the letters that the queue has given, and followed those
	// that it has not and meanwhile has.
	fromQueue, followed int
	// meanwhile is set when the queue first ends.
	meanwhile *cursor
	// seen is nil for a scan that removes.
	seen *seenSet
	// duplicates are the queue's copies of archived letters, in a scan that removes.
	duplicates []deadletter.Entry
	// resolvedSome is set once a letter has been removed from the archive.
	resolvedSome atomic.Bool
	queueEnded   bool
}

func (c *unionCursor) Size() int { return c.archived.Size() + c.Cursor.Size() }

func (c *unionCursor) Skipped() int { return c.archived.Skipped() }

func (c *unionCursor) Shortfall() string {
	if missed := c.Cursor.Size() - c.fromQueue; missed > 0 && c.followed >= missed {
		return ""
	}
	return c.Cursor.Shortfall()
}

func (c *unionCursor) Close(ctx context.Context) error {
	return errors.Join(c.removeDuplicates(ctx), c.archived.Close(ctx), c.Cursor.Close(ctx))
}

// duplicateReach is more letters than a crash leaves between the commit and the removal.
// They are at the head of the queue.
const duplicateReach = 5000

// removeDuplicates takes the queue's copy of each letter that this scan has resolved in the
// archive. It would otherwise be sent again.
func (c *unionCursor) removeDuplicates(ctx context.Context) error {
	if !c.resolvedSome.Swap(false) {
		return nil
	}
	for !c.queueEnded && c.fromQueue < min(c.Cursor.Size(), duplicateReach) {
		_, err := c.nextQueued(ctx)
		if err != nil && !c.queueEnded {
			return err
		}
	}
	ids := make([]string, len(c.duplicates))
	for i := range c.duplicates {
		ids[i] = c.duplicates[i].ID
	}
	rows, err := c.archived.store.reader().existingRows(ctx, c.archived.store.key, ids)
	if err != nil {
		return fault("read", err)
	}
	gone := slices.DeleteFunc(c.duplicates, func(duplicate deadletter.Entry) bool { return !rows[duplicate.ID].resolved })
	if len(gone) == 0 {
		return nil
	}
	return c.Cursor.Remove(ctx, gone)
}

func (c *unionCursor) Next(ctx context.Context) ([]deadletter.Entry, error) {
	if !c.inQueue {
		entries, err := c.archived.Next(ctx)
		c.inQueue = errors.Is(err, io.EOF)
		if !c.inQueue {
			return entries, err
		}
	}
	entries, err := c.nextQueued(ctx)
	if errors.Is(err, io.EOF) && c.seen != nil {
		return c.nextMeanwhile(ctx)
	}
	return entries, err
}

func (c *unionCursor) nextQueued(ctx context.Context) ([]deadletter.Entry, error) {
	entries, err := c.Cursor.Next(ctx)
	c.queueEnded = errors.Is(err, io.EOF)
	if err != nil {
		return nil, err
	}
	c.fromQueue += len(entries)
	if entries, err = c.notArchived(ctx, entries); err != nil {
		return nil, fault("read", err)
	}
	for i := range entries {
		entries[i].Handle, entries[i].Retained = queuedPrefix+entries[i].Handle, true
	}
	if c.seen != nil {
		c.seen.add(entries)
	}
	return entries, nil
}

// notArchived drops the letters that the scan has found in the archive too, as one is
// between its commit and its acknowledgement. The rest get the ids that they would have there.
func (c *unionCursor) notArchived(ctx context.Context, entries []deadletter.Entry) ([]deadletter.Entry, error) {
	ids := make([]string, len(entries))
	for i := range entries {
		ids[i] = storedID(entries[i].ID)
	}
	on, key := c.archived.store.reader(), c.archived.store.key
	existing, err := on.existingRows(ctx, key, ids)
	if err != nil {
		return nil, err
	}
	kept := entries[:0]
	for i, entry := range entries {
		if first := existing[ids[i]]; entry.Unnamed || !first.stored || first.seq > c.archived.end {
			kept = append(kept, entry)
			continue
		}
		if entry.ID, err = on.idFor(ctx, key, existing, &entry.Letter); err != nil {
			return nil, err
		}
		old := existing[entry.ID]
		open := !old.resolved || old.resolvedAt >= c.began // by this scan, perhaps
		if found := old.stored && open && old.seq <= c.archived.end && old.redrives >= entry.Redrives; !found {
			kept = append(kept, entry)
		} else if c.seen == nil {
			c.duplicates = append(c.duplicates, deadletter.Entry{Letter: deadletter.Letter{Record: deadletter.Record{ID: entry.ID}}, Handle: entry.Handle})
		}
	}
	return kept, nil
}

func (c *unionCursor) nextMeanwhile(ctx context.Context) (entries []deadletter.Entry, err error) {
	if c.meanwhile == nil {
		if c.meanwhile, err = c.archived.continuation(ctx); err != nil {
			return nil, err
		}
	}
	entries, err = c.meanwhile.Next(ctx)
	entries = slices.DeleteFunc(entries, c.seen.has)
	for i := range entries {
		// One that failed later was not in the queue, and makes up for none that was hidden.
		if entries[i].FailedAt.UnixMilli() <= c.began {
			c.followed++
		}
	}
	return entries, err
}

func (c *unionCursor) Remove(ctx context.Context, entries []deadletter.Entry) error {
	var archived, queued []deadletter.Entry
	var letters []deadletter.Letter
	for _, entry := range entries {
		if handle, ok := strings.CutPrefix(entry.Handle, queuedPrefix); ok {
			// An original must be found again by the id that the operator knows.
			entry.Handle, entry.Unnamed = handle, entry.Unnamed && entry.Edit == nil
			queued, letters = append(queued, entry), append(letters, entry.Named())
		} else {
			archived = append(archived, entry)
		}
	}
	if archived != nil {
		if err := c.archived.Remove(ctx, archived); err != nil {
			return err
		}
		c.resolvedSome.Store(true)
	}
	if queued == nil {
		return nil
	}
	rows, err := newRows(letters)
	if err != nil {
		return fault("write to", err)
	}
	store := c.archived.store
	err = store.write(ctx, func(w *writeTx) error {
		err := w.put(ctx, rows, new(store.noteOn(queued)))
		for i := 0; err == nil && i < len(queued); i++ {
			if queued[i].Edit != nil {
				err = w.linkEdit(ctx, rows[i].ID, &queued[i], store.note.By)
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	return c.Cursor.Remove(ctx, queued)
}

// Arrivals may count a letter twice while it is being archived.
func (c *unionCursor) Arrivals(ctx context.Context) (int, error) {
	queued, err := c.Cursor.Arrivals(ctx)
	if err != nil {
		return 0, err
	}
	archived, err := c.archived.Arrivals(ctx)
	return queued + archived, err
}
