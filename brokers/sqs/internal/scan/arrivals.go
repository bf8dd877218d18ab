package scan

import (
	"context"
	"time"

	"github.com/mulligan/mulligan/internal/awsname"
)

const (
	// One call of Arrivals reads for arrivalsReadTime at most, or until no reply has come for arrivalsReplyWait.
	arrivalsReadTime, arrivalsReplyWait = time.Second, 250 * time.Millisecond
	// restTime is how long a scan must have stood still for a count to be matched with it.
	restTime = time.Second
)

// Arrivals counts the ids that are not the scan's own. To find them it reads ahead of Next.
func (c *cursor) Arrivals(ctx context.Context) (int, error) {
	locked := c.reading.TryLock()
	if !locked {
		// Next is reading, and finds them too.
		return int(c.late.Load()), nil
	}
	defer c.reading.Unlock()
	if err := c.snapshot.finish(ctx); err != nil {
		return 0, err
	}
	full, err := c.readOn(ctx)
	if err != nil {
		return 0, err
	}
	if full || awsname.IsFIFO(c.queue.Name) {
		return max(int(c.late.Load()), c.unreachableArrivals()), nil
	}
	return int(c.late.Load()), nil
}

// readOn leaves its last polls open, for the next call to collect.
func (c *cursor) readOn(ctx context.Context) (full bool, err error) {
	for began := time.Now(); time.Since(began) < arrivalsReadTime; {
		full, err = c.poll(ctx, 1)
		if err != nil || c.open == 0 {
			return full, err
		}
		select {
		case r := <-c.replies:
			if err := c.takeReply(r); err != nil {
				return false, err
			}
		case <-time.After(arrivalsReplyWait):
			return false, nil
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
	return false, nil
}

// unreachableArrivals is for letters that no poll can bring, such as those behind
// the hidden letters of a FIFO group. Only a count can show them, and only one that
// is up to date: it has as many hidden letters as the scan hides while at rest.
func (c *cursor) unreachableArrivals() int {
	hidden := c.hidden.undeleted()
	if hidden == 0 || c.latest.Hidden != hidden || c.checkedAt.Sub(c.hidden.lastChange()) < restTime {
		return 0
	}
	return c.latest.Depth() + int(c.hidden.removed.Load()) - c.size
}
