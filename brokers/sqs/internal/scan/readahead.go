package scan

import (
	"context"
	"slices"

	"github.com/mulligan/mulligan/brokers/driver"
)

// readAhead has the letters that have been received and that Next has yet to return.
type readAhead struct {
	ready []letterBatch
	// bytes is the size of ready.
	bytes int
	// deferred letters found no room. They stay hidden, with only their handles
	// kept, and are received again when Next has run out of others.
	deferred []letterBatch
}

func (a *readAhead) isEmpty() bool { return len(a.ready) == 0 }

func (a *readAhead) add(batch letterBatch, deferred bool) {
	switch {
	case len(batch.letters) == 0:
	case deferred:
		a.deferred = append(a.deferred, batch)
	default:
		a.ready, a.bytes = append(a.ready, batch), a.bytes+batch.bytes
	}
}

func (a *readAhead) page() []driver.Found {
	var page letterBatch
	page, a.ready = takeBatches(a.ready, pageBytes)
	a.bytes -= page.bytes
	return page.letters
}

// releaseDeferred makes as many deferred letters visible as there is room for. No poll may be open.
func (c *cursor) releaseDeferred(ctx context.Context) error {
	var batch letterBatch
	batch, c.ahead.deferred = takeBatches(c.ahead.deferred, c.limits.ReadAhead)
	var ids []string
	for _, found := range batch.letters {
		if !c.seen.has(found.Handle) {
			ids = append(ids, found.Handle)
		}
	}
	return c.hidden.release(ctx, ids)
}

// letterBatch is the letters of one reply. It is never split, which keeps a FIFO group in order.
type letterBatch struct {
	letters []driver.Found
	bytes   int
}

func (b *letterBatch) add(found driver.Found, size int) {
	b.letters, b.bytes = append(b.letters, found), b.bytes+size
}

// takeBatches joins the first batches, until they reach a size.
func takeBatches(batches []letterBatch, bytes int) (taken letterBatch, rest []letterBatch) {
	n := 0
	for ; n < len(batches) && taken.bytes < bytes; n++ {
		taken.letters = append(taken.letters, batches[n].letters...)
		taken.bytes += batches[n].bytes
	}
	return taken, slices.Delete(batches, 0, n)
}
