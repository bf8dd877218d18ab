package brokers

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/failing"
	"github.com/mulligan/mulligan/brokers/internal/outage"
	"github.com/mulligan/mulligan/brokers/internal/quarantine"
	"github.com/mulligan/mulligan/brokers/internal/subscription"
)

// The error of [Client.Health] wraps one of these for each thing that holds up a
// consumer's messages. Neither a restart nor taking the process out of service
// helps with any of them, so [Client.Ready] leaves them out.
var (
	// ErrPaused is for a consumer that is paused for an outage, or by an operator.
	ErrPaused = outage.ErrPaused
	// ErrStalled is for one that has work and has finished none for a minute, or most of whose calls hang.
	ErrStalled = subscription.ErrStalled
	// ErrBusyKey is for one that can take no more messages, since those of one key fill its window.
	ErrBusyKey = subscription.ErrBusyKey
	// ErrSuspects is for one that is trying messages which may have killed a process.
	ErrSuspects = quarantine.ErrSuspects
)

// Ready returns nil when every broker answers and every subscription can both
// receive and write its retries and dead letters, and no write has waited for over
// ten seconds. Otherwise it says what is wrong, while the client keeps trying to recover from
// it. It is meant for a readiness check, and asks each broker, so give ctx a deadline.
func (c *Client) Ready(ctx context.Context) error {
	names := sortedKeys(c.brokers)
	errs := make([]error, len(names))
	var pings sync.WaitGroup
	for i, name := range names {
		b := c.brokers[name]
		if b.isOnlyDrained() {
			errs[i] = b.publishes.Err()
			continue
		}
		pings.Go(func() { errs[i] = errors.Join(c.ping(ctx, b), b.publishes.Err()) })
	}
	pings.Wait()
	for _, s := range c.subscriptions.List() {
		errs = append(errs, s.Failing())
	}
	return errors.Join(errs...)
}

// Health is like [Client.Ready], and also reports what holds up a consumer's
// messages, on a broker that it drains too: see [ErrPaused] and the errors beside it.
func (c *Client) Health(ctx context.Context) error {
	errs := []error{c.Ready(ctx)}
	for _, name := range sortedKeys(c.brokers) {
		errs = append(errs, c.brokers[name].degraded())
	}
	for _, s := range c.subscriptions.List() {
		errs = append(errs, s.HeldUp())
	}
	for _, name := range sortedKeys(c.consumers) {
		errs = append(errs, c.consumers[name].drainHealth())
	}
	return errors.Join(errs...)
}

func (b *broker) degraded() error {
	degradable, ok := b.Broker.(driver.Degradable)
	if !ok {
		return nil
	}
	if err := degradable.Degraded(); err != nil {
		return fmt.Errorf("broker %s: %w", b.name, err)
	}
	return nil
}

func (c *Client) ping(ctx context.Context, b *broker) error {
	if err := c.call(ctx, b.Ping); err != nil {
		return fmt.Errorf("broker %s at %s: %w", b.name, b.address, err)
	}
	return nil
}

// causeTimeout bounds the asking of a broker why it does not answer.
const causeTimeout = 3 * time.Second

// logBlocked gives the cause too, if the broker knows it.
func (c *Client) logBlocked(log *slog.Logger, b *broker, doing string) {
	cause := c.callWithin(context.Background(), causeTimeout, b.Ping)
	if c.closed.Err() == nil {
		log.Error("cannot "+doing+" yet; still waiting", "error", errors.Join(failing.ErrUnanswered, cause))
	}
}
