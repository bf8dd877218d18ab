package brokers

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/control"
	"github.com/mulligan/mulligan/brokers/internal/subscription"
	"github.com/mulligan/mulligan/internal/wait"
)

// A drain that has had no message for drainIdle looks at its old broker once in drainPoll.
const drainIdle, drainPoll = 5 * time.Second, 2 * time.Second

// drainRecheck is how long a drain trusts that its old broker can count its backlog. RabbitMQ
// can while no consumer is attached, which is so until the drain has reconnected.
const drainRecheck = 30 * time.Second

// withOld returns cons, and then the same consumer on any broker that it drains.
func (cons *consumer) withOld() []*consumer {
	if cons.old == nil {
		return []*consumer{cons}
	}
	return []*consumer{cons, cons.old}
}

// drain feeds outlet from the consumer's old broker until ctx ends. It runs beside the
// consumer's own subscription, which an old broker that is down or gone must not hold up.
func (c *Client) drain(ctx context.Context, old *consumer, outlet *subscription.Outlet, orders *control.Watcher) error {
	defer old.subscription.Store(nil)
	for {
		sub := subscription.New(ctx, c.subscriptionConfig(old, outlet, orders))
		old.subscription.Store(sub)
		stream := sub.OpenUntilDone(func() (driver.Stream, error) {
			if err := c.prepareOld(sub.Context(), old); err != nil {
				return nil, err
			}
			return c.consume(sub.Context(), old, orders)
		})
		if stream == nil {
			sub.End(nil)
			return nil
		}
		err := c.runUntilDrained(sub, stream, old)
		sub.End(err)
		if ctx.Err() != nil {
			return err
		}
		c.awaitArrivals(ctx, old)
	}
}

// prepareOld never creates the queue to drain, which would pass for one that has been drained.
func (c *Client) prepareOld(ctx context.Context, old *consumer) error {
	if _, err := c.planOld(ctx, old); errors.Is(err, errNeverThere) {
		return err
	}
	return c.prepare(ctx, old)
}

var errNeverThere = errors.New(`if the consumer had other names there, pin them with base_name or queue; if it never ran there, set its drain_from to ""`)

func (c *Client) planOld(ctx context.Context, old *consumer) ([]Resource, error) {
	plan, err := inspect(ctx, c, old, driver.Inspector.Plan)
	kind, source := "queue", old.route.Queue
	if old.route.QueueIsGroup {
		kind, source = "topic", old.route.Topic
	}
	for i, r := range plan {
		if r.Kind == kind && r.Name == source && r.Exists != nil && !*r.Exists {
			return nil, fmt.Errorf("there is no %s %q to drain: %w", kind, source, errNeverThere)
		}
		plan[i].DrainFrom = old.broker.name
	}
	return plan, err
}

// runUntilDrained stops sub once it is idle on a broker that cannot count its backlog
// while a consumer is attached. Otherwise nobody could tell that nothing is left there.
func (c *Client) runUntilDrained(sub *subscription.Subscription, stream driver.Stream, old *consumer) error {
	ended := make(chan error, 1)
	go func() { ended <- sub.Run(stream) }()
	for pause := drainPoll; wait.Sleep(sub.Context(), pause); {
		pause = drainPoll
		if sub.IdleFor() < drainIdle {
			continue
		}
		stats, err := c.measure(sub.Context(), old)
		if err == nil && stats.Backlog != nil {
			pause = drainRecheck
			continue
		}
		if err == nil && isZero(stats.Waiting) && sub.IdleFor() >= drainIdle {
			sub.Stop()
		}
	}
	return <-ended
}

// awaitArrivals returns when the old broker has messages again, or cannot say.
func (c *Client) awaitArrivals(ctx context.Context, old *consumer) {
	for wait.Sleep(ctx, drainPoll) {
		stats, err := c.measure(ctx, old)
		// A backlog that cannot be counted has another process attached.
		if err != nil || !isZero(stats.Waiting) || stats.Backlog != nil && *stats.Backlog > 0 {
			return
		}
	}
}

func isZero(count *int) bool { return count != nil && *count == 0 }

// drainHealth says what keeps a consumer from draining its old broker, or is nil.
func (cons *consumer) drainHealth() error {
	if cons.old == nil {
		return nil
	}
	sub := cons.old.subscription.Load()
	if sub == nil {
		return nil
	}
	return cons.onOldBroker(errors.Join(sub.Failing(), sub.HeldUp()))
}

// onOldBroker returns nil for nil.
func (cons *consumer) onOldBroker(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("on broker %s, which it drains (if that is gone for good, remove drain_from): %w", cons.old.broker.name, err)
}
