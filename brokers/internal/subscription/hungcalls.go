package subscription

import (
	"sync/atomic"
	"time"
)

// callWatch follows the calls of a subscription's workers.
type callWatch struct {
	sub   *Subscription
	slots []atomic.Pointer[call]
	// began has, for each slot, when its call of the last review was first seen.
	// The call itself would keep its message in memory.
	began []time.Time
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
	s, timeout := w.sub, w.sub.cfg.Route.Timeout
	for i := range w.slots {
		c := w.slots[i].Load()
		if ended := !w.began[i].IsZero() && (c == nil || !c.seen); ended {
			if took := now.Sub(w.began[i]); timeout == 0 || took < timeout-watchInterval {
				w.slowest = max(w.slowest, took)
			}
			w.began[i] = time.Time{}
		}
		if c == nil {
			continue
		}
		if !c.seen {
			c.seen, w.began[i] = true, now
		}
		age := now.Sub(w.began[i]).Round(time.Second)
		running.count, running.oldest = running.count+1, max(running.oldest, age)
		if s.cfg.Outlet.unread() {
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
