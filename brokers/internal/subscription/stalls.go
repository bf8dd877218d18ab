package subscription

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/internal/wait"
)

var (
	// ErrStalled is for a consumer that has work and finishes none, or most of whose calls hang.
	ErrStalled = errors.New("stalled")
	// ErrBusyKey is for one whose window is filled by the messages of one key.
	ErrBusyKey = errors.New("held up by one key")
)

const (
	watchInterval = time.Second
	// restAfter is how long a subscription with no messages keeps its workers and its watch.
	restAfter = 5 * time.Second
	// stallAfter is how long a consumer with work may finish none, and busyKeyAfter
	// how long one key may fill its window, before it says so.
	stallAfter, busyKeyAfter = time.Minute, 10 * time.Second
)

// stalls is what the watch has found to keep a subscription's messages waiting.
type stalls struct {
	mu                   sync.Mutex
	stall, hung, busyKey condition
}

// condition is something that is reported once it has lasted long enough.
type condition struct {
	// since is zero while it does not apply, and err nil until it is reported.
	since time.Time
	err   error
}

func (p *stalls) errs() (stall, busyKey error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return cmp.Or(p.stall.err, p.hung.err), p.busyKey.err
}

// watchForStalls looks at the subscription each second in which it is not at rest, until it stops.
func (s *Subscription) watchForStalls(stream driver.Stream, calls []atomic.Pointer[call]) {
	throttled, _ := stream.(driver.Throttled)
	watch := callWatch{sub: s, slots: calls, began: make([]time.Time, len(calls))}
	for steps := 0; s.awaitNextLook(); {
		now, load := time.Now(), s.schedule.load()
		load.full = load.full || load.jobs > 0 && throttled != nil && throttled.Full()
		running := watch.review(now)
		writing := int(s.writing.Load())
		paused := s.isPaused() || s.outage != nil && s.outage.Err() != nil

		hasWork := load.active+load.batched > 0 || writing > 0 || load.full
		stalled := hasWork && load.steps == steps && !paused
		keyFills := load.full && load.active < s.cfg.Route.Concurrency && load.longestLine > max(load.jobs/2, 1) && !paused
		if load.jobs > 0 || load.steps != steps {
			s.lastBusy.Store(now.UnixNano())
		}
		steps = load.steps
		s.reviewRate(load)

		s.stalls.mu.Lock()
		s.stalls.stall.update(s.log, stalled, stallAfter+s.callInterval()+time.Duration(s.batchWait.Load()), func(lasted time.Duration) error {
			return fmt.Errorf("%w: no message has finished for %v, because %s", ErrStalled, lasted, s.stallCause(running, load.batched, writing))
		})
		mostHang := running.hung > s.cfg.Route.Concurrency/2 && s.stalls.stall.err == nil
		s.stalls.hung.update(s.log, mostHang, 0, func(time.Duration) error {
			return fmt.Errorf("%w: %d of its %d workers are in calls that seem to hang, the oldest from %v ago",
				ErrStalled, running.hung, s.cfg.Route.Concurrency, running.oldest)
		})
		s.stalls.busyKey.update(s.log, keyFills, busyKeyAfter, func(time.Duration) error {
			return fmt.Errorf("%w: %d of the %d messages that the consumer holds have the key %.100q, and run one at a time",
				ErrBusyKey, load.longestLine, load.jobs, load.longestKey)
		})
		s.stalls.mu.Unlock()
	}
}

// awaitNextLook returns false if the subscription stops first.
func (s *Subscription) awaitNextLook() bool {
	resting := s.IdleFor() >= restAfter && s.schedule.rest()
	if resting {
		wait.Event(s.running, s.schedule.arrived, nil)
	}
	return s.sleep(watchInterval, nil)
}

func (s *Subscription) stallCause(running runningCalls, batched, writing int) string {
	limit := "there is no timeout"
	if s.cfg.Route.Timeout > 0 {
		limit = fmt.Sprintf("the timeout is %v", s.cfg.Route.Timeout)
	}
	switch alone := s.cfg.Process.ClosedFor(); {
	case s.cfg.Outlet.unread():
		return "nothing reads the channel that Subscribe returned"
	case running.count > 0:
		return fmt.Sprintf("its handler has not returned (calls: %d, the oldest from %v ago; %s)", running.count, running.oldest, limit)
	case batched > 0:
		return fmt.Sprintf("its batches have not ended (messages: %d; %s)", batched, limit)
	case alone != "":
		return fmt.Sprintf("it waits for a crash suspect of consumer %s to run alone", alone)
	case writing > 0:
		return fmt.Sprintf("its retries and dead letters, or their hooks, have not ended (%d)", writing)
	case s.quarantine.Err() != nil:
		return "its messages are waiting behind crash suspects"
	default:
		return "all the messages that it can hold are waiting for a retry or for the broker"
	}
}

// update logs when the condition is first reported, and when it ends.
func (c *condition) update(log *slog.Logger, applies bool, after time.Duration, describe func(lasted time.Duration) error) {
	if !applies {
		if c.err != nil {
			log.Info("no longer held up", "was", c.err)
		}
		*c = condition{}
		return
	}
	if c.since.IsZero() {
		c.since = time.Now().Add(-watchInterval)
	}
	lasted := time.Since(c.since)
	if lasted < after {
		return
	}
	known := c.err != nil
	c.err = describe(lasted.Round(time.Second))
	if !known {
		log.Warn("messages are held up", "cause", c.err)
	}
}
