package scan

import (
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// lostPageError returns why the broker has taken a page back, if it has. The scan
// would otherwise read those messages again, in place of others.
func (c *cursor) lostPageError() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.pages {
		if len(p.unacked) > 0 && p.lost() {
			return p.explain(amqp.ErrClosed)
		}
	}
	return nil
}

// capacity returns how many messages are hidden, and how many more may be.
func (c *cursor) capacity() (unacked, room int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.pages {
		unacked += len(p.unacked)
	}
	// The queueView has a channel too.
	if len(c.pages)+1 >= int(c.conn.Config.ChannelMax) {
		return unacked, 0
	}
	return unacked, c.limits.Unacked - unacked
}

func (c *cursor) addPage(p *page) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pages[p.number] = p
	c.noteOldest()
}

// stopConsumers stops the consumers of the earlier pages. On a queue with a single
// active consumer, the next page would otherwise get nothing.
func (c *cursor) stopConsumers() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.pages {
		_ = p.stop() // it fails only with its channel, which lostPageError reports
	}
}

// noteOldest must be called, with c.mu held, after any change to what is unacknowledged.
func (c *cursor) noteOldest() {
	var oldest *page
	for _, p := range c.pages {
		if len(p.unacked) > 0 && (oldest == nil || p.number < oldest.number) {
			oldest = p
		}
	}
	c.oldest.Store(oldest)
}

// overdue returns an error once what the scan holds may go back to the queue. A
// letter that is sent after that cannot be removed, and so would be sent again.
func (c *cursor) overdue() error {
	switch p := c.oldest.Load(); {
	case p == nil:
		return nil
	case p.lost():
		return p.explain(amqp.ErrClosed)
	case time.Since(p.opened) > c.limits.UnackedFor:
		return fmt.Errorf("letters have been hidden for %v, and the broker takes them back at its consumer_timeout: "+timeoutCure, c.limits.UnackedFor)
	}
	return nil
}

func (c *cursor) emptyPages() (numbers []int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for number, p := range c.pages {
		if len(p.unacked) == 0 {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

func (c *cursor) closePages(numbers []int) {
	c.mu.Lock()
	pages := make([]*page, len(numbers))
	for i, number := range numbers {
		pages[i] = c.pages[number]
		delete(c.pages, number)
	}
	c.noteOldest()
	c.mu.Unlock()
	c.releasePages(pages)
}

// releaseWait passes in full only if another reader takes what is released.
const releaseWait = 3 * time.Second

// releasePages closes pages in turn, and waits for the messages of each to be ready
// again. The queue hears of a closed channel a moment later, in which the next
// page could overtake it, and a new scan would not count its messages. If a
// call fails, the broker has them back already.
func (c *cursor) releasePages(pages []*page) {
	waiting := true
	for _, p := range pages {
		if len(p.unacked) == 0 || p.lost() || !waiting {
			_ = p.channel.Close()
			continue
		}
		before, _ := c.look()
		err := p.channel.Close()
		if err == nil {
			back := func(now amqp.Queue) bool { return now.Messages >= before.Messages+len(p.unacked) }
			after, _ := c.watch(releaseWait, back)
			waiting = back(after)
		}
	}
}
