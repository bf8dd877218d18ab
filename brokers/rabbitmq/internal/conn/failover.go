package conn

import (
	"context"
	"fmt"
	"time"

	"github.com/mulligan/mulligan/internal/wait"
)

// CommitTimeout is far longer than a cluster with a majority takes to store a
// change. What was sent to a frozen leader waits a minute and more, though another
// is elected in about ten seconds, so it has to be given up and sent again.
const CommitTimeout = 5 * time.Second

// longestPause cuts the usual backoff short, since a caller is waiting and has little time.
const longestPause = time.Second

// UntilAvailable repeats try through a failover.
func UntilAvailable(ctx context.Context, try func() error) error {
	err := try()
	if !IsTransient(err) {
		return err
	}
	deadline := time.Now().Add(CallTimeout)
	for failures := 1; IsTransient(err) && time.Now().Before(deadline); failures++ {
		wait.Sleep(ctx, min(wait.Reconnect.Delay(failures), longestPause))
		if ctx.Err() != nil {
			return fmt.Errorf("%w (%w)", err, context.Cause(ctx))
		}
		previous := err
		err = try()
		if err != nil && ctx.Err() != nil {
			return fmt.Errorf("%w; then: %w", previous, err) // a try that is cut short knows no cause
		}
	}
	return err
}

// Abandon aborts the connection, whose calls then fail with cause, and has the next
// one start with another host. This node may be the one that is cut off.
func (c *Conn) Abandon(cause error) {
	c.abandonedFor.CompareAndSwap(nil, &unavailable{cause})
	c.Avoid()
	c.Abort()
}

// AbandonIfSlow runs fn, and abandons the connection if that takes CommitTimeout.
func (c *Conn) AbandonIfSlow(silence error, fn func() error) error {
	defer time.AfterFunc(CommitTimeout, func() { c.Abandon(silence) }).Stop()
	return fn()
}

// IsAbandoned reports whether [Conn.Abandon] has been called.
func (c *Conn) IsAbandoned() bool { return c.abandonedFor.Load() != nil }

// Administer runs fn on a connection that publishes nothing, which no alarm blocks.
// It runs fn again, on another connection, through a failover.
func (e *Endpoint) Administer(ctx context.Context, fn func(*Conn) error) error {
	return UntilAvailable(ctx, func() error {
		c, err := e.Dial(ctx, "provisioning")
		if err != nil {
			return err
		}
		defer c.Close()
		err = c.Within(ctx, func() error { return fn(c) })
		if err != nil && ctx.Err() != nil && c.Creating.Load() {
			return fmt.Errorf("%w: the broker creates no queue while it has no majority, or for a minute after a node has frozen: %s", err, ClusterCure)
		}
		return err
	})
}
