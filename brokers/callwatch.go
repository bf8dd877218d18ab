package brokers

import (
	"sync/atomic"
	"time"
)

// callWatch follows the calls of a subscription's workers.
type callWatch struct {
	sub   *subscription
	slots []atomic.Pointer[call]
	// last has each slot's call at the last review.
	last []*call
	// slowest is the longest that a call has taken without timing out.
	slowest time.Duration
}

type runningCalls struct {
	count int
	// hung counts those that have taken a minute, and twice as long as any that has ended in time.
	hung   int
	oldest time.Duration
}

// review logs the calls that seem to hang, and ends those that have overrun.
func (w *callWatch) review(now time.Time) (running runningCalls) {
	s, timeout := w.sub, w.sub.route.Timeout
	for i := range w.slots {
		c := w.slots[i].Load()
		if ended := w.last[i]; ended != nil && ended != c {
			if took := now.Sub(ended.seen); timeout == 0 || took < timeout-progressInterval {
				w.slowest = max(w.slowest, took)
			}
		}
		if w.last[i] = c; c == nil {
			continue
		}
		if c.seen.IsZero() {
			c.seen = now
		}
		age := now.Sub(c.seen).Round(time.Second)
		running.count, running.oldest = running.count+1, max(running.oldest, age)
		if len(s.out) > 0 {
			continue // a message that nobody has read is not the handler's to hang on
		}
		if age >= max(stallAfter, 2*w.slowest) {
			running.hung++
			if !c.reported {
				c.reported = true
				s.log.Warn("a handler call seems to hang", "uuid", c.uuid, "for", age, "timeout", timeout)
			}
		}
		if timeout > 0 {
			c.enforceTimeout(timeout, now)
		}
	}
	return running
}
