package scan

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"strconv"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/conn"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/topology"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/wire"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/timeline"
	"github.com/mulligan/mulligan/internal/wait"
)

const (
	// mostWaiting is how many retries of one wait queue a scan may hold.
	mostWaiting = 250_000
	// waitingPageBytes is about the most to take at once, and longestWaitingPage the most retries.
	waitingPageBytes, longestWaitingPage = 4 << 20, 2000
	// expiredMeanwhile is the silence after which the rest of a page must have left the queue.
	expiredMeanwhile = 200 * time.Millisecond
)

var (
	_ driver.Returner = (*waitingCursor)(nil)
	_ driver.Hopper   = (*waitingCursor)(nil)
)

// waitingCursor takes the retries of one wait queue after another, and puts each queue's back
// when it has seen them all. A retry does not expire while it is taken, so the cursor rejects one
// that falls due. The broker then moves it on just as if it had expired, and makes no copy.
type waitingCursor struct {
	driver.WaitingCursor
	conn          *conn.Conn
	unread        []amqp.Queue
	length        int
	unreadBacklog int
	// taken is nil between two queues.
	taken *takenRetries
}

// OpenWaiting is [driver.WaitBrowser.BrowseWaiting]. It waits out a slow leader or a failover.
func (s *Scanner) OpenWaiting(ctx context.Context, route driver.Route) (cursor driver.Cursor, err error) {
	err = conn.UntilAvailable(ctx, func() error {
		cursor, err = s.openWaiting(ctx, route)
		return err
	})
	return cursor, err
}

func (s *Scanner) openWaiting(ctx context.Context, route driver.Route) (driver.Cursor, error) {
	connection, err := s.endpoint.Dial(ctx, conn.ForScan)
	if err != nil {
		return nil, err
	}
	c := &waitingCursor{conn: connection}
	if err := connection.Within(ctx, func() error { return c.count(route) }); err != nil {
		connection.Close()
		return nil, err
	}
	return c, nil
}

// count puts the shortest tier first. A retry hops to a longer one only if that has
// just been created, so as a rule none is met twice.
func (c *waitingCursor) count(route driver.Route) error {
	if err := c.conn.CheckAvailable(topology.NewMajorityCheck(route)); err != nil {
		return err
	}
	for _, tier := range topology.AllTiers {
		state, err := c.conn.Count(route.RetryQueue(tier), time.Now().Add(conn.RecountWait))
		switch {
		case conn.IsNotFound(err) && tier == topology.RequiredTier:
			return driver.Missing(fmt.Sprintf("queue %q", route.RetryQueue(tier)))
		case conn.IsNotFound(err):
		case err != nil:
			return err
		case state.Consumers > 0:
			c.Hidden = "another reader has some of them: try again"
			fallthrough
		case state.Messages > 0:
			c.unread, c.Count = append(c.unread, state), c.Count+state.Messages
		}
	}
	source, err := c.conn.Count(route.Queue, time.Now().Add(conn.RecountWait))
	if source.Consumers == 0 {
		c.unreadBacklog = source.Messages
	}
	return c.conn.OnlyUnavailable(err)
}

func (c *waitingCursor) UnreadBacklog() int { return c.unreadBacklog }

func (c *waitingCursor) Next(ctx context.Context) (found []driver.Found, _ error) {
	for len(found) == 0 {
		if len(c.unread) == 0 {
			return nil, io.EOF
		}
		err := c.conn.Within(ctx, func() (err error) {
			found, err = c.nextPage(&c.unread[0])
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("read the wait queues: %w", err)
		}
	}
	return found, nil
}

// nextPage counts queue.Messages down, and moves to the next queue when there is no page left.
func (c *waitingCursor) nextPage(queue *amqp.Queue) (found []driver.Found, err error) {
	if c.taken == nil {
		if queue.Messages > mostWaiting {
			queue.Messages, c.Hidden = mostWaiting, fmt.Sprintf("a scan reaches only the first %d retries of a wait queue", mostWaiting)
		}
		c.length = 4
		if c.taken, err = newTakenRetries(c.conn); err != nil {
			return nil, err
		}
	}
	page, err := c.taken.take(queue.Name, min(c.length, queue.Messages))
	if err != nil {
		return nil, err
	}
	if len(page) == 0 {
		c.unread = c.unread[1:]
		return nil, c.putBack()
	}
	bytes := 1
	for i := range page {
		bytes += wire.SizeOf(&page[i])
		raw := deadletter.Raw{Message: wire.ToMessage(wire.Sendable(&page[i])), Record: wire.FailureRecord(&page[i])}
		found = append(found, driver.Found{Raw: raw, Handle: strconv.FormatUint(page[i].DeliveryTag, 10)})
	}
	queue.Messages -= len(page)
	c.length = min(max(waitingPageBytes*len(page)/bytes, 1), 4*c.length, longestWaitingPage)
	return found, nil
}

// Return is for the page that Next has just returned.
func (c *waitingCursor) Return(_ context.Context, handles []string) error {
	for _, handle := range handles {
		tag, _ := strconv.ParseUint(handle, 10, 64)
		if err := c.taken.sendOn(tag); err != nil {
			return err
		}
	}
	return nil
}

func (c *waitingCursor) putBack() error {
	taken := c.taken
	c.taken = nil
	if taken == nil {
		return nil
	}
	return taken.close()
}

func (c *waitingCursor) Close(ctx context.Context) error {
	defer c.conn.Close()
	return c.conn.Within(ctx, c.putBack)
}

// takenRetries are the unacknowledged deliveries of one channel.
type takenRetries struct {
	channel *amqp.Channel
	added   chan struct{}
	timer   *wait.Group

	mu   sync.Mutex
	due  timeline.Timeline[uint64]
	open map[uint64]bool
}

func newTakenRetries(c *conn.Conn) (*takenRetries, error) {
	channel, err := c.Channel()
	if err != nil {
		return nil, err
	}
	t := &takenRetries{channel: channel, added: make(chan struct{}, 1), timer: wait.NewGroup(), open: map[uint64]bool{}}
	t.timer.Go(func() { t.sendOnWhenDue(t.timer.Context()) })
	return t, nil
}

// take returns up to count deliveries, or a few more.
func (t *takenRetries) take(queue string, count int) (page []amqp.Delivery, _ error) {
	if count <= 0 {
		return nil, nil
	}
	tag := rand.Text()
	state, err := conn.CountOn(t.channel, queue, time.Now().Add(recountWait))
	if err != nil || state.Messages == 0 {
		return nil, err
	}
	if err := t.channel.Qos(count, 0, false); err != nil {
		return nil, err
	}
	incoming, err := t.channel.Consume(queue, tag, false, false, false, false, nil)
	if err != nil {
		return nil, err
	}
	for waiting := true; waiting && len(page) < min(count, state.Messages); {
		select {
		case d, ok := <-incoming:
			if !ok {
				return nil, conn.ErrCancelled
			}
			page = append(page, t.add(d))
		case <-time.After(expiredMeanwhile):
			waiting = false
		}
	}
	if err := t.channel.Cancel(tag, false); err != nil {
		return nil, err
	}
	for d := range incoming {
		page = append(page, t.add(d))
	}
	return page, nil
}

func (t *takenRetries) add(d amqp.Delivery) amqp.Delivery {
	record, _ := deadletter.ParseRecord(wire.FailureRecord(&d)) // with none, it is due
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open[d.DeliveryTag] = true
	t.due.Add(record.RetryAt, d.DeliveryTag)
	wait.Signal(t.added)
	return d
}

func (t *takenRetries) sendOnWhenDue(ctx context.Context) {
	for ctx.Err() == nil {
		t.mu.Lock()
		tag, due := t.due.Pop(time.Now())
		alarm := t.due.Alarm()
		t.mu.Unlock()
		if due {
			_ = t.sendOn(tag) // a channel that has failed has put it back
			continue
		}
		select {
		case <-alarm:
		case <-t.added:
		case <-ctx.Done():
		}
	}
}

// sendOn does nothing the second time, when the broker would close the channel.
func (t *takenRetries) sendOn(tag uint64) error {
	t.mu.Lock()
	open := t.open[tag]
	delete(t.open, tag)
	t.mu.Unlock()
	if !open {
		return nil
	}
	return t.channel.Reject(tag, false)
}

func (t *takenRetries) close() error {
	t.timer.Stop()
	return t.channel.Close()
}
