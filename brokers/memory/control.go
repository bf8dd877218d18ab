package memory

import (
	"context"
	"io"
	"maps"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
)

var (
	_ driver.Controller  = (*broker)(nil)
	_ driver.WaitBrowser = (*broker)(nil)
	_ driver.Hastener    = (*stream)(nil)
)

func (b *broker) ReadNotes(_ context.Context, route driver.Route) (driver.Notes, error) {
	q := b.queue(route.Queue)
	q.mu.Lock()
	defer q.mu.Unlock()
	return driver.Notes{Values: maps.Clone(q.notes), Changed: q.notesChanged}, nil
}

func (b *broker) WriteNotes(_ context.Context, route driver.Route, notes map[string][]byte) error {
	q := b.queue(route.Queue)
	q.mu.Lock()
	defer q.mu.Unlock()
	maps.Copy(q.notes, notes)
	maps.DeleteFunc(q.notes, func(_ string, value []byte) bool { return value == nil })
	close(q.notesChanged)
	q.notesChanged = make(chan struct{})
	return nil
}

func (s *stream) Hasten(time.Time) {
	s.queue.locked(func() { s.queue.waiting.Advance(time.Now(), func(stored) bool { return true }) })
}

func (b *broker) BrowseWaiting(_ context.Context, route driver.Route, _ deadletter.Access) (driver.Cursor, error) {
	q, c := b.queue(route.Queue), &waitingCursor{}
	q.mu.Lock()
	defer q.mu.Unlock()
	for msg := range q.waiting.After(time.Now()) {
		c.unread = append(c.unread, msg)
	}
	c.Count = len(c.unread)
	return c, nil
}

type waitingCursor struct {
	driver.WaitingCursor
	unread []stored
}

func (c *waitingCursor) Next(context.Context) (found []driver.Found, _ error) {
	if len(c.unread) == 0 {
		return nil, io.EOF
	}
	for len(c.unread) > 0 && len(found) < pageSize {
		msg := c.unread[0]
		c.unread = c.unread[1:]
		found = append(found, driver.Found{Raw: deadletter.Raw{Message: msg.toMessage(), Record: msg.record(), Identity: msg.id}})
	}
	return found, nil
}
