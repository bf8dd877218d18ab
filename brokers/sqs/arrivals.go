package sqs

import (
	"context"
	"slices"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
)

const (
	// One call of Arrivals reads for lookTime at most, or until no reply has come for lookGap.
	lookTime, lookGap = time.Second, 250 * time.Millisecond
	// restTime is how long a pass must have stood still for a count to be matched with it.
	restTime = time.Second
)

// Arrivals counts the ids that are not the pass's own. To meet them it reads ahead of Next.
func (c *cursor) Arrivals(ctx context.Context) (int, error) {
	if !c.turn.TryLock() {
		// Next is reading, and meets them too.
		return int(c.late.Load()), nil
	}
	defer c.turn.Unlock()
	if err := c.census.finish(ctx); err != nil {
		return 0, err
	}
	full, err := c.look(ctx)
	if err != nil {
		return 0, err
	}
	if full || isFIFO(c.queue.name) {
		return max(int(c.late.Load()), c.unreachableArrivals()), nil
	}
	return int(c.late.Load()), nil
}

// look leaves its last polls open, for the next call to collect.
func (c *cursor) look(ctx context.Context) (full bool, err error) {
	for began := time.Now(); time.Since(began) < lookTime; {
		if full, err = c.poll(ctx, 1); err != nil || c.open == 0 {
			return full, err
		}
		select {
		case r := <-c.replies:
			if err := c.sift(r); err != nil {
				return false, err
			}
		case <-time.After(lookGap):
			return false, nil
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
	return false, nil
}

// unreachableArrivals is for letters that no poll can bring, such as those behind
// the held letters of a FIFO group. Only a count can show them, and only one that
// is up to date: it has as many hidden letters as the pass holds while at rest.
func (c *cursor) unreachableArrivals() int {
	held := c.hoard.staying()
	if held == 0 || c.latest.hidden != held || c.checkedAt.Sub(c.hoard.lastChange()) < restTime {
		return 0
	}
	return c.latest.depth() + int(c.hoard.removed.Load()) - c.size
}

// letterBatch is the letters of one reply. It is never split, which keeps a FIFO group in order.
type letterBatch struct {
	letters []driver.Found
	bytes   int
}

func (b *letterBatch) add(found driver.Found, size int) {
	b.letters, b.bytes = append(b.letters, found), b.bytes+size
}

// readAhead has the letters that have been received and that Next has yet to return.
type readAhead struct {
	ready []letterBatch
	// bytes is the size of ready.
	bytes int
	// parked letters found no room. They stay hidden, with only their handles
	// kept, and are received again when Next has run out of others.
	parked []letterBatch
}

func (a *readAhead) isEmpty() bool { return len(a.ready) == 0 }

func (a *readAhead) add(batch letterBatch, park bool) {
	switch {
	case len(batch.letters) == 0:
	case park:
		a.parked = append(a.parked, batch)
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

// takeBatches joins the first batches, until they reach a size.
func takeBatches(batches []letterBatch, bytes int) (taken letterBatch, rest []letterBatch) {
	n := 0
	for ; n < len(batches) && taken.bytes < bytes; n++ {
		taken.letters = append(taken.letters, batches[n].letters...)
		taken.bytes += batches[n].bytes
	}
	return taken, slices.Delete(batches, 0, n)
}

// unpark makes as many parked letters visible as there is room for. No poll may be open.
func (c *cursor) unpark(ctx context.Context) error {
	var batch letterBatch
	batch, c.ahead.parked = takeBatches(c.ahead.parked, c.limits.readAhead)
	var ids []string
	for _, found := range batch.letters {
		if !c.seen.has(found.Handle) {
			ids = append(ids, found.Handle)
		}
	}
	return c.hoard.release(ctx, ids)
}
