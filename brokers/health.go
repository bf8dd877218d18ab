package brokers

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/internal/attempt"
)

// The error of [Client.Health] wraps one of these for each thing that holds up a
// consumer's messages. Neither a restart nor taking the process out of service
// helps with any of them, so [Client.Ready] leaves them out.
var (
	// ErrPaused is for a consumer that is paused for an outage.
	ErrPaused = errors.New("paused for an outage")
	// ErrStalled is for one that has work and has finished none for a minute, or most of whose calls hang.
	ErrStalled = errors.New("stalled")
	// ErrBusyKey is for one that can take no more messages, since those of one key fill its window.
	ErrBusyKey = errors.New("held up by one key")
	// ErrSuspects is for one that is trying messages which may have killed a process.
	ErrSuspects = errors.New("trying crash suspects")
)

// Ready returns nil when every broker answers and every subscription can both
// receive and write its retries and dead letters, and no write has waited for over
// ten seconds. Otherwise it says what is wrong, while the client keeps trying to mend
// it. It is meant for a readiness probe, and asks each broker, so give ctx a deadline.
func (c *Client) Ready(ctx context.Context) error {
	names := sortedKeys(c.brokers)
	errs := make([]error, len(names))
	var pings sync.WaitGroup
	for i, name := range names {
		b := c.brokers[name]
		pings.Go(func() { errs[i] = errors.Join(c.ping(ctx, b), b.publishes.err()) })
	}
	pings.Wait()
	for _, s := range c.subscriptions.list() {
		errs = append(errs, s.named(s.troubles.err()))
	}
	return errors.Join(errs...)
}

// Health is like [Client.Ready], and also reports what holds up a consumer's
// messages: see [ErrPaused] and the errors beside it.
func (c *Client) Health(ctx context.Context) error {
	errs := []error{c.Ready(ctx)}
	for _, name := range sortedKeys(c.brokers) {
		errs = append(errs, c.brokers[name].holdup())
	}
	for _, s := range c.subscriptions.list() {
		for _, holdup := range s.holdups() {
			errs = append(errs, s.named(holdup))
		}
	}
	return errors.Join(errs...)
}

func (b *broker) holdup() error {
	degradable, ok := b.Broker.(driver.Degradable)
	if !ok {
		return nil
	}
	if err := degradable.Degraded(); err != nil {
		return fmt.Errorf("broker %s: %w", b.name, err)
	}
	return nil
}

// holdups has nil for each kind that does not hold now.
func (s *subscription) holdups() (all [attempt.Holdups]error) {
	all[attempt.Stalled], all[attempt.BusyKey] = s.progress.holdups()
	if s.outage != nil {
		all[attempt.Paused] = s.outage.err()
	}
	switch count := s.suspects.len(); {
	case count == 0:
	case s.client.gate.closedFor() == s.route.Consumer:
		all[attempt.Suspects] = fmt.Errorf("%w: %d are left, and every handler of this client waits while one runs alone", ErrSuspects, count)
	default:
		all[attempt.Suspects] = fmt.Errorf("%w: %d are left, and other messages of their keys may wait", ErrSuspects, count)
	}
	return all
}

func (s *subscription) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("consumer %s: %w", s.route.Consumer, err)
}

func (c *Client) ping(ctx context.Context, b *broker) error {
	if err := c.call(ctx, b.Ping); err != nil {
		return fmt.Errorf("broker %s at %s: %w", b.name, b.address, err)
	}
	return nil
}
