package brokers

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
)

// pauseReadTimeout keeps notes that cannot be read from holding up the counts.
const pauseReadTimeout = 5 * time.Second

// Stats are the sizes of a consumer's queues. Nil is what its broker cannot tell.
type Stats = driver.Stats

// Drain is the part of a consumer's [Stats] that is on the broker which it drains.
type Drain = driver.Drain

// Stats measures the named consumer's queues, with those on a broker that it drains.
// If only that one cannot be measured, the error comes with the counts of its own broker,
// in which 0 has become unknown. It creates and changes nothing.
func (c *Client) Stats(ctx context.Context, consumer string) (Stats, error) {
	cons, err := c.consumer(consumer)
	if err != nil {
		return Stats{}, err
	}
	stats, err := c.measure(ctx, cons)
	if err == nil && cons.old != nil {
		stats, err = c.addDrain(ctx, cons, stats)
	}
	if err != nil {
		return stats, fmt.Errorf("consumer %s: %w", consumer, err)
	}
	ctx, cancel := context.WithTimeout(ctx, pauseReadTimeout)
	defer cancel()
	if stats.Paused, err = c.Paused(ctx, consumer); err != nil {
		stats.PauseUnknown = err.Error()
	}
	return stats, nil
}

func (c *Client) measure(ctx context.Context, cons *consumer) (stats Stats, err error) {
	err = c.call(ctx, func(ctx context.Context) error {
		stats, err = cons.broker.Measure(ctx, cons.route)
		return err
	})
	return stats, err
}

func (c *Client) addDrain(ctx context.Context, cons *consumer, stats Stats) (Stats, error) {
	old, err := c.measure(ctx, cons.old)
	if err == nil && isEmpty(old) {
		// A message that moves between two queues while they are counted can be in neither count.
		old, err = c.measure(ctx, cons.old)
	}
	if err != nil {
		for _, count := range []**int{&stats.Backlog, &stats.Waiting, &stats.DeadLetters} {
			if isZero(*count) {
				*count = nil
			}
		}
		stats.Drain = &Drain{Broker: cons.old.broker.name}
		return stats, cons.onOldBroker(err)
	}
	stats.Drain = &Drain{Broker: cons.old.broker.name, Backlog: old.Backlog, Waiting: old.Waiting, DeadLetters: old.DeadLetters, Empty: isEmpty(old)}
	if !isZero(old.DeadLetters) {
		if isZero(stats.DeadLetters) || old.Oldest == nil || stats.Oldest != nil && old.Oldest.Before(*stats.Oldest) {
			stats.Oldest = old.Oldest
		}
		stats.Retention = min(cmp.Or(stats.Retention, old.Retention), cmp.Or(old.Retention, stats.Retention))
	}
	stats.Backlog, stats.Waiting, stats.DeadLetters = sum(stats.Backlog, old.Backlog), sum(stats.Waiting, old.Waiting), sum(stats.DeadLetters, old.DeadLetters)
	stats.InFlight, stats.Missed = sum(stats.InFlight, old.InFlight), stats.Missed+old.Missed
	return stats, nil
}

func isEmpty(s Stats) bool { return isZero(s.Backlog) && isZero(s.Waiting) && isZero(s.DeadLetters) }

// sum is unknown if either part is.
func sum(a, b *int) *int {
	if a == nil || b == nil {
		return nil
	}
	return new(*a + *b)
}
