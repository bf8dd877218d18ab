// Package brokers connects a Watermill service to its brokers. [Open] turns a
// [Config] into a [Client], whose subscribers give each message a bounded
// number of attempts and then a dead letter, alike on every broker.
//
// Concurrency, key order, backoff and shutdown live here, once. The package
// knows no broker's protocol: that is left to the drivers that Open is given.
package brokers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/internal/attempt"
)

// callTimeout bounds each call to a broker on which a caller waits.
const callTimeout = 30 * time.Second

// ErrClosed is returned when a client or a subscriber is used after its Close.
var ErrClosed = errors.New("mulligan: already closed")

// Client holds the connections to all the brokers of a config. It is safe for
// concurrent use.
type Client struct {
	options
	file      *configFile
	brokers   map[string]*broker
	consumers map[string]*consumer

	subscriptions subscriptionSet
	gate          *exclusiveGate
	opened        time.Time
	// closed ends once the subscriptions have stopped, since handlers that
	// finish during shutdown still publish.
	closed     context.Context
	markClosed context.CancelFunc
	// calls is held for reading by every call to a driver from outside a
	// subscription, so that Close can wait for them.
	calls sync.RWMutex
	close func() error
}

type broker struct {
	driver.Broker
	name, address string
	naming        naming
	provision     bool
	consumers     []*consumer
	// preparedTopics is a set of strings.
	preparedTopics sync.Map
	// publishes are those that are blocked.
	publishes troubles
}

type consumer struct {
	broker *broker
	route  driver.Route
	rules  attempt.Rules
	// deadLettersOf is the consumer whose dead-letter queue this one reads, if any.
	deadLettersOf *consumer
	provisioned   atomic.Bool
	brokerName    brokerName
	returnAddress atomic.Pointer[string]
	// subscription is the one that is open, or was last.
	subscription atomic.Pointer[subscription]
}

// Open checks cfg and connects to each of its brokers, through the drivers
// among opts. ctx bounds the connecting alone, as does a limit of 30 seconds.
// Faults in cfg are of type [*ConfigError].
func Open(ctx context.Context, cfg Config, opts ...Option) (*Client, error) {
	c, err := assemble(cfg, opts)
	if err != nil || c.lazy {
		return c, err
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, b := range c.brokers {
		group.Go(func() error { return c.ping(ctx, b) })
	}
	if err := group.Wait(); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// call runs fn against a broker, within callTimeout and the client's life.
func (c *Client) call(ctx context.Context, fn func(context.Context) error) error {
	return c.callWithin(ctx, callTimeout, fn)
}

func (c *Client) callWithin(ctx context.Context, timeout time.Duration, fn func(context.Context) error) error {
	c.calls.RLock()
	defer c.calls.RUnlock()
	if c.closed.Err() != nil {
		return ErrClosed
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer context.AfterFunc(c.closed, cancel)()
	return fn(ctx)
}

// uptime stands for that of the process.
func (c *Client) uptime() time.Duration { return time.Since(c.opened) }

// Consumers returns the names of the config's consumers, sorted.
func (c *Client) Consumers() []string { return sortedKeys(c.consumers) }

func (c *Client) consumer(name string) (*consumer, error) {
	found, ok := c.consumers[name]
	if !ok {
		return nil, c.file.errorf("consumers", "unknown consumer %q (known: %s)", name, listOf(c.consumers))
	}
	return found, nil
}

func (c *Client) broker(name string) (*broker, error) {
	found, ok := c.brokers[name]
	if !ok {
		return nil, c.file.errorf("brokers", "unknown broker %q (known: %s)", name, listOf(c.brokers))
	}
	return found, nil
}

func listOf[V any](m map[string]V) string {
	if len(m) == 0 {
		return "none"
	}
	return strings.Join(sortedKeys(m), ", ")
}

// Close stops every subscriber, as its own Close would, and then closes the
// connections. Further calls return the same result.
func (c *Client) Close() error { return c.close() }

func (c *Client) shutDown() error {
	errs := []error{c.subscriptions.close()}
	c.markClosed()
	c.calls.Lock()
	defer c.calls.Unlock()
	for _, b := range c.brokers {
		if err := b.Close(); err != nil {
			errs = append(errs, fmt.Errorf("close broker %s: %w", b.name, err))
		}
	}
	return errors.Join(errs...)
}

func sortedKeys[V any](m map[string]V) []string {
	return slices.Sorted(maps.Keys(m))
}
