package scan

import (
	"errors"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/conn"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/wire"
)

// pageOverflow is the most bytes of a page to have in memory, if it has several messages.
const pageOverflow = 32 << 20

// placer decides what becomes of a letter that a page holds. spilled is set if the
// letter cannot stay in memory.
type placer func(p *page, s wire.Stored, spilled bool)

// takePage takes up to count messages, and returns how many it has given to
// place. That is 0 only if the queue has none for this reader.
func (c *cursor) takePage(count int, place placer) (placed int, _ error) {
	for {
		state, err := c.look()
		count = min(count, state.Messages)
		if err != nil || count == 0 {
			return 0, err
		}
		p, err := c.openPage()
		if err != nil {
			return 0, err
		}
		r := &pageReader{cursor: c, page: p, place: place, single: count == 1}
		if c.traits.mayAutoDelete {
			err = c.getPage(r, count)
			if conn.RefusedWith(err, amqp.ResourceLocked) {
				continue
			}
		} else {
			err = p.consume(c.queue, count, c.stopConsumers, r.add)
		}
		err = errors.Join(err, r.end(count))
		if err != nil || r.placed > 0 || !r.overflowed {
			return r.placed, err
		}
		count = c.sizer.length
	}
}

// getPage reads with no consumer, whose leaving would delete an auto-delete
// queue. That is slow, so it stops once the queue shows itself a quorum queue:
// only those count each get as a consumer, or refuse one for a single active consumer.
func (c *cursor) getPage(r *pageReader, count int) error {
	err := r.page.get(c.queue, count, r.add)
	if err != nil {
		c.traits.mayAutoDelete = !conn.RefusedWith(err, amqp.ResourceLocked)
		return err
	}
	if c.traits.classic || c.shared || len(r.page.unacked) < 2 {
		return nil
	}
	state, err := c.look()
	c.traits.mayAutoDelete = state.Consumers != len(r.page.unacked)
	return err
}

// pageReader receives the messages of one page, whose sizes nothing foretells.
type pageReader struct {
	*cursor
	page   *page
	place  placer
	single bool

	batch           []wire.Stored
	batchSize, size int
	placed          int
	overflowed      bool
}

func (r *pageReader) add(d amqp.Delivery) {
	s := wire.ParseStored(d)
	r.batch = append(r.batch, s)
	r.batchSize, r.size = r.batchSize+s.Size, r.size+s.Size
	if r.batchSize > pageOverflow && !r.single || r.overflowed && r.batchSize > pageTarget {
		r.overflowed = true
		r.spill()
	}
}

// spill frees the batch's memory. Letters that are safe to release are dropped,
// to be read again in shorter pages, and others are copied.
func (r *pageReader) spill() {
	if r.placed > 0 || slices.ContainsFunc(r.batch, func(s wire.Stored) bool { return r.returns(&s) > 0 }) {
		r.placeBatch(true)
		// amqp091 would keep all that arrives meanwhile.
		r.conn.PauseReading(func() {
			_ = r.writeCopies() // they stay due, and the next try reports it
		})
	}
	r.batch, r.batchSize = nil, 0
}

func (r *pageReader) placeBatch(spilled bool) {
	for _, s := range r.batch {
		r.place(r.page, s, spilled)
	}
	r.placed += len(r.batch)
}

func (r *pageReader) end(asked int) error {
	taken := len(r.page.unacked)
	switch {
	case r.page.lost():
		return r.page.explain(amqp.ErrClosed)
	case r.overflowed:
		r.spill()
		r.sizer.overflowed(asked, r.size)
	case taken > 0:
		r.placeBatch(false)
		r.sizer.filled(taken, r.size)
	}
	if r.placed == 0 {
		r.releasePages([]*page{r.page})
		return nil
	}
	r.addPage(r.page)
	return nil
}

// pageSizer chooses the length of each page, before the size of its messages is known.
type pageSizer struct {
	length int
	// maybeLarge is how many more messages may be among those that overflowed a page.
	maybeLarge int
}

const (
	firstPage, longestPage = 2, 1000
	// pageTarget is the size in bytes that a page aims for.
	pageTarget = 4 << 20
)

func (p *pageSizer) filled(count, size int) {
	longest := min(4*p.length, longestPage)
	p.maybeLarge -= count
	if p.maybeLarge > 0 {
		longest = p.length
	}
	p.length = max(min(pageTarget/max(size/count, 1), longest), 1)
}

func (p *pageSizer) overflowed(count, size int) {
	p.length, p.maybeLarge = max(min(pageTarget/max(size/count, 1), count/8), 1), count
}
