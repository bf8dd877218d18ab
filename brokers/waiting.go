package brokers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/control"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/attempt"
)

// WaitingRetries is a [deadletter.Store] of a consumer's retries that are not yet due,
// for [deadletter.Walk] and [deadletter.Groups]. Looking makes none late.
type WaitingRetries struct {
	client        *Client
	owner         *consumer
	unreadBacklog atomic.Int64
}

var errWaitingReadOnly = errors.New("waiting retries can be looked at or made due, but not added or removed")

// Waiting returns the named consumer's, with those on a broker that it drains.
func (c *Client) Waiting(consumer string) (*WaitingRetries, error) {
	owner, err := c.consumer(consumer)
	if err != nil {
		return nil, err
	}
	return &WaitingRetries{client: c, owner: owner}, nil
}

// Scan implements [deadletter.Store], for [deadletter.ReadOnly] alone.
func (w *WaitingRetries) Scan(ctx context.Context, access deadletter.Access) (deadletter.Cursor, error) {
	return w.Search(ctx, access, deadletter.Filter{})
}

// Search is like Scan. Its cursor has a shortfall if it meets retries of which too little is stored for filter.
func (w *WaitingRetries) Search(ctx context.Context, access deadletter.Access, filter deadletter.Filter) (deadletter.Cursor, error) {
	if access != deadletter.ReadOnly {
		return nil, errWaitingReadOnly
	}
	cursor, err := w.scan(ctx, access)
	if err != nil {
		return nil, err
	}
	cursor.needsFailure = needsFailure(filter) || !filter.Until.IsZero()
	return cursor, nil
}

const heldShortfall = "under strict ordering a retry's error, version and time of failure are not stored: choose by key, id or payload, or take all"

// needsFailure reports whether filter asks what a message that waits in its place cannot tell.
func needsFailure(filter deadletter.Filter) bool {
	return filter.Error != "" || len(filter.Builds) > 0 || !filter.Since.IsZero()
}

// Add implements [deadletter.Store], and always fails.
func (*WaitingRetries) Add(context.Context, []deadletter.Letter) error { return errWaitingReadOnly }

func (w *WaitingRetries) scan(ctx context.Context, access deadletter.Access) (*waitingCursor, error) {
	all, backlog := &waitingCursor{}, 0
	for _, cons := range w.owner.withOld() {
		part, err := w.browse(ctx, cons, access)
		if hopper, ok := part.(driver.Hopper); ok && err == nil {
			backlog += hopper.UnreadBacklog()
		}
		switch {
		case err == nil:
			all.parts = append(all.parts, waitingPart{part, cons.route})
		case cons.isOld:
			all.unread = w.owner.onOldBroker(err).Error()
		default:
			return nil, fmt.Errorf("the waiting retries of consumer %s: %w", cons.route.Consumer, err)
		}
	}
	w.unreadBacklog.Store(int64(backlog))
	return all, nil
}

// UnreadBacklog is how many messages the latest scan found in the queue of a RabbitMQ consumer that is paused
// or stopped. Retries that are between two hops of a wait are among them: no scan shows those, but RetryNow reaches them.
func (w *WaitingRetries) UnreadBacklog() int { return int(w.unreadBacklog.Load()) }

func (w *WaitingRetries) browse(ctx context.Context, cons *consumer, access deadletter.Access) (cursor driver.Cursor, err error) {
	browser, ok := cons.broker.Broker.(driver.WaitBrowser)
	if !ok {
		return nil, fmt.Errorf("the driver of broker %s cannot show them", cons.broker.name)
	}
	err = w.client.call(ctx, func(ctx context.Context) error {
		cursor, err = browser.BrowseWaiting(ctx, cons.route, access)
		return err
	})
	return cursor, err
}

// waitingCursor reads one broker's retries after another's.
type waitingCursor struct {
	parts []waitingPart
	// current is the part that is being read.
	current int
	// unread says why an old broker is not among the parts.
	unread string
	// metHeld is set once the cursor has returned a message that waits in its place.
	needsFailure, metHeld bool
}

type waitingPart struct {
	driver.Cursor
	route driver.Route
}

func (c *waitingCursor) Next(ctx context.Context) ([]deadletter.Entry, error) {
	for ; c.current < len(c.parts); c.current++ {
		part := c.parts[c.current]
		found, err := part.Next(ctx)
		if errors.Is(err, io.EOF) {
			continue
		}
		entries := make([]deadletter.Entry, len(found))
		for i := range found {
			entries[i] = deadletter.Entry{Letter: part.letterOf(&found[i]), Handle: found[i].Handle}
			c.metHeld = c.metHeld || !found[i].Due.IsZero()
		}
		return entries, err
	}
	return nil, io.EOF
}

// letterOf sees a retry as its consumer will.
func (p waitingPart) letterOf(found *driver.Found) deadletter.Letter {
	tracker := attempt.NewTracker(p.route.Topic, p.route.Consumer)
	if found.Record != nil {
		tracker = attempt.Resume(found.Record, p.route.Topic, p.route.Consumer)
	}
	if tracker.ID == "" {
		tracker.ID = attempt.NewID(p.route.Topic, p.route.Consumer, found.Identity)
	}
	if !found.Due.IsZero() {
		tracker.Attempts += found.Spent
		tracker.Error, tracker.ErrorType, tracker.Build, tracker.FailedAt, tracker.RetryAt = control.HeldError, "", "", time.Time{}, found.Due
	}
	return deadletter.Letter{Record: tracker.Record, Message: restoreShape(found.Message)}
}

func (c *waitingCursor) Size() (size int) {
	for _, part := range c.parts {
		size += part.Size()
	}
	return size
}

func (c *waitingCursor) Shortfall() string {
	var causes []string
	for _, part := range c.parts {
		if cause := part.Shortfall(); cause != "" {
			causes = append(causes, cause)
		}
	}
	if c.needsFailure && c.metHeld {
		causes = append(causes, heldShortfall)
	}
	if c.unread != "" {
		causes = append(causes, c.unread)
	}
	return strings.Join(causes, "; ")
}

func (*waitingCursor) Remove(context.Context, []deadletter.Entry) error { return errWaitingReadOnly }

func (*waitingCursor) Arrivals(context.Context) (int, error) { return 0, nil }

func (c *waitingCursor) Close(ctx context.Context) error {
	var errs []error
	for _, part := range c.parts {
		errs = append(errs, part.Close(ctx))
	}
	return errors.Join(errs...)
}
