package subscription

import (
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/internal/attempt"
	"github.com/mulligan/mulligan/retry"
)

// A call is its attempt's host. These methods run on the handler's goroutine, which
// may outlast the attempt.
var _ attempt.Host = (*call)(nil)

// describe notes what the failure record says, before the attempt can change that.
func (c *call) describe() {
	if j := c.job; j.tracker != nil {
		c.past = new(j.tracker.Info(c.Rules, c.number))
	}
	c.final, c.expires = c.job.isFinal(), c.sub.expiry(c.job)
}

// Info leaves the asking of the driver until a handler wants to know.
func (c *call) Info() retry.Info {
	info := retry.Info{Attempt: c.number, Last: c.number >= c.Rules.Policy.MaxAttempts}
	if c.past != nil {
		info = *c.past
	}
	info.Last = info.Last || c.final
	if info.ID == "" {
		info.ID = c.sub.newID(c.job)
	}
	if info.FirstFailedAt.IsZero() {
		_, origin := c.job.Origin()
		info.PublishedAt = origin.PublishedAt
	}
	return info
}

func (c *call) Interrupted() bool { return c.sub.interrupted(c.job) }

func (c *call) Expires() time.Time { return c.expires }

func (c *call) Key() string { return c.sub.orderedKey(c.job) }

// Yield starts a worker in the place of the call's own, which retires when the call has
// ended. With too many messages in batches already, the call keeps its worker.
func (c *call) Yield(size int, wait time.Duration) {
	c.yielding.Lock()
	defer c.yielding.Unlock()
	if c.ended || c.yielded {
		return
	}
	s, j := c.sub, c.job
	// A batch for each call and one that fills, unless they are large.
	limit := min(size*(s.cfg.Route.Concurrency+1), max(2*size, attempt.MaxBatched/2))
	s.prefetch.setLeast(limit)
	s.batchWait.Store(int64(wait))
	c.yielded = s.schedule.enterBatch(j, limit)
	if !c.yielded {
		return
	}
	j.leaveTurn()
	s.replaceWorker(j.worker)
}

func (c *call) PassKey() (keptWaiting bool) {
	c.yielding.Lock()
	defer c.yielding.Unlock()
	switch {
	case c.ended || !c.yielded:
	case c.sub.cfg.Route.Ordering == driver.OrderStrict:
		return c.sub.schedule.hasFollower(c.job)
	default:
		c.sub.schedule.stepAside(c.job)
	}
	return false
}

// end gives the job back to its worker.
func (c *call) end() {
	c.yielding.Lock()
	defer c.yielding.Unlock()
	c.ended = true
	if c.yielded {
		c.job.worker.replaced = true
		c.sub.schedule.leaveBatch()
	} else {
		c.job.worker.slot.Store(nil)
	}
}
