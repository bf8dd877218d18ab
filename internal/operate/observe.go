package operate

import (
	"context"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/archive"
)

// Search begins a scan that makes use of filter, if store can.
func Search(ctx context.Context, store deadletter.Store, access deadletter.Access, filter deadletter.Filter) (deadletter.Cursor, error) {
	if searcher, ok := store.(archive.Searcher); ok {
		return searcher.Search(ctx, access, filter)
	}
	return store.Scan(ctx, access)
}

// Observer follows the scans that only read. Each function may be nil.
type Observer struct {
	// Began gets the size of the store.
	Began func(size int)
	// Found gets each batch before any filter does, and must not keep or change it.
	Found func([]deadletter.Entry)
	Ended func()
}

// Observe returns store with an observer. A scan of the observer's own would cost
// each letter one more delivery on RabbitMQ and SQS.
func Observe(store deadletter.Store, observer Observer) deadletter.Store {
	return observedStore{store, observer}
}

type observedStore struct {
	deadletter.Store
	observer Observer
}

func (s observedStore) Scan(ctx context.Context, access deadletter.Access) (deadletter.Cursor, error) {
	return s.Search(ctx, access, deadletter.Filter{})
}

func (s observedStore) Search(ctx context.Context, access deadletter.Access, filter deadletter.Filter) (deadletter.Cursor, error) {
	cursor, err := Search(ctx, s.Store, access, filter)
	if err != nil || access != deadletter.ReadOnly {
		return cursor, err
	}
	if s.observer.Began != nil {
		s.observer.Began(cursor.Size())
	}
	return observedCursor{cursor, s.observer}, nil
}

type observedCursor struct {
	deadletter.Cursor
	observer Observer
}

func (c observedCursor) Next(ctx context.Context) ([]deadletter.Entry, error) {
	entries, err := c.Cursor.Next(ctx)
	if c.observer.Found != nil {
		c.observer.Found(entries)
	}
	return entries, err
}

func (c observedCursor) Skipped() int {
	if skipper, ok := c.Cursor.(interface{ Skipped() int }); ok {
		return skipper.Skipped()
	}
	return 0
}

func (c observedCursor) Close(ctx context.Context) error {
	if c.observer.Ended != nil {
		defer c.observer.Ended()
	}
	return c.Cursor.Close(ctx)
}
