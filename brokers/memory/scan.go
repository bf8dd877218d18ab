package memory

import (
	"bytes"
	"context"
	"io"
	"slices"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
)

const pageSize = 500

func (b *broker) Browse(_ context.Context, name string, _ deadletter.Access) (driver.Cursor, error) {
	q, err := b.existing(name)
	if err != nil {
		return nil, err
	}
	c := &cursor{queue: q}
	q.locked(func() { c.unread, c.size, c.pushed = slices.Clone(q.ready), len(q.ready), q.pushed })
	return c, nil
}

// cursor reads a copy of the queue, and so hides nothing.
type cursor struct {
	queue        *queue
	unread       []stored
	size, pushed int
}

func (c *cursor) Next(ctx context.Context) ([]driver.Found, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if len(c.unread) == 0 {
		return nil, io.EOF
	}
	found := make([]driver.Found, min(len(c.unread), pageSize))
	for i, msg := range c.unread[:len(found)] {
		msg.payload = bytes.Clone(msg.payload)
		found[i] = driver.Found{Raw: deadletter.Raw{Message: msg.toMessage(), Record: msg.record(), Identity: msg.id, At: msg.at}, Handle: msg.id}
	}
	c.unread = c.unread[len(found):]
	return found, nil
}

func (c *cursor) Remove(_ context.Context, handles []string) error {
	wanted := make(map[string]bool, len(handles))
	for _, handle := range handles {
		wanted[handle] = true
	}
	c.queue.locked(func() {
		// A redrive removes from the front, so only that much need be searched.
		ready, kept := c.queue.ready, []stored(nil)
		for len(ready) > 0 && len(wanted) > 0 {
			if id := ready[0].id; wanted[id] {
				delete(wanted, id)
			} else {
				kept = append(kept, ready[0])
			}
			ready = ready[1:]
		}
		start := len(c.queue.ready) - len(ready) - len(kept)
		copy(c.queue.ready[start:], kept)
		clear(c.queue.ready[:start])
		c.queue.ready = c.queue.ready[start:]
	})
	return nil
}

func (c *cursor) Arrivals(context.Context) (arrivals int, _ error) {
	c.queue.locked(func() { arrivals = c.queue.pushed - c.pushed })
	return arrivals, nil
}

func (c *cursor) Size() int                   { return c.size }
func (c *cursor) Shortfall() string           { return "" }
func (c *cursor) Close(context.Context) error { return nil }
