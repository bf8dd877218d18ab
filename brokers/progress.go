package brokers

import (
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
)

const (
	progressInterval = time.Second
	// stallAfter is how long a consumer with work may finish none, and busyKeyAfter
	// how long one key may fill its window, before it says so.
	stallAfter, busyKeyAfter = time.Minute, 10 * time.Second
)

// progress is what the watch has found to be holding up a subscription.
type progress struct {
	mu             sync.Mutex
	stall, busyKey condition
}

// condition is something that is reported once it has held for long enough.
type condition struct {
	// since is zero while it does not hold, and err nil until it is reported.
	since time.Time
	err   error
}

func (p *progress) holdups() (stall, busyKey error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stall.err, p.busyKey.err
}

// watchProgress looks at the subscription each second, until it stops.
func (s *subscription) watchProgress(stream driver.Stream, calls []atomic.Pointer[call]) {
	throttled, _ := stream.(driver.Throttled)
	for steps := 0; s.sleep(progressInterval, nil); {
		now, load := time.Now(), s.schedule.load()
		load.full = load.full || load.held > 0 && throttled != nil && throttled.Full()
		running, longest := s.reviewCalls(calls, now)
		writing := s.writers.busy()
		paused := s.outage != nil && s.outage.err() != nil

		hasWork := load.active > 0 || writing > 0 || load.full
		stalled := hasWork && load.steps == steps && !paused
		keyFills := load.full && load.active < s.route.Concurrency && load.longestLine > max(load.held/2, 1) && !paused
		steps = load.steps

		s.progress.mu.Lock()
		s.progress.stall.update(s.log, stalled, stallAfter, func(lasted time.Duration) error {
			return fmt.Errorf("%w: no message has finished for %v, because %s", ErrStalled, lasted, s.stallCause(running, longest, writing))
		})
		s.progress.busyKey.update(s.log, keyFills, busyKeyAfter, func(time.Duration) error {
			return fmt.Errorf("%w: %d of the %d messages that the consumer can hold have the key %.100q, and run one at a time",
				ErrBusyKey, load.longestLine, load.held, load.longestKey)
		})
		s.progress.mu.Unlock()
	}
}

// reviewCalls ends those that have overrun. It returns their number, and the age of the oldest.
func (s *subscription) reviewCalls(calls []atomic.Pointer[call], now time.Time) (running int, longest time.Duration) {
	for i := range calls {
		c := calls[i].Load()
		if c == nil {
			continue
		}
		if c.seen.IsZero() {
			c.seen = now
		}
		running, longest = running+1, max(longest, now.Sub(c.seen))
		// A message that nobody has read is not the handler's to time out on.
		if s.route.Timeout > 0 && len(s.out) == 0 {
			c.enforceTimeout(s.route.Timeout, now)
		}
	}
	return running, longest.Round(time.Second)
}

func (s *subscription) stallCause(running int, longest time.Duration, writing int) string {
	limit := "there is no timeout"
	if s.route.Timeout > 0 {
		limit = fmt.Sprintf("the timeout is %v", s.route.Timeout)
	}
	switch alone := s.client.gate.closedFor(); {
	case len(s.out) > 0:
		return "nothing reads the channel that Subscribe returned"
	case running > 0:
		return fmt.Sprintf("its handler has not returned (calls: %d, the oldest from %v ago; %s)", running, longest, limit)
	case alone != "":
		return fmt.Sprintf("it waits for a crash suspect of consumer %s to run alone", alone)
	case writing > 0:
		return fmt.Sprintf("its retries and dead letters, or their hooks, have not ended (%d)", writing)
	case s.suspects.len() > 0:
		return "its messages are waiting behind crash suspects"
	default:
		return "all the messages that it can hold are waiting for a retry or for the broker"
	}
}

// update logs when the condition is first reported, and when it ends.
func (c *condition) update(log *slog.Logger, holds bool, after time.Duration, describe func(lasted time.Duration) error) {
	if !holds {
		if c.err != nil {
			log.Info("no longer held up", "was", c.err)
		}
		*c = condition{}
		return
	}
	if c.since.IsZero() {
		c.since = time.Now().Add(-progressInterval)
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
