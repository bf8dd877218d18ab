package scan

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/conn"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/wire"
)

// A quorum queue counts each return of a message, and drops it past a limit that
// AMQP cannot read and a policy can lower at any time. So a scan releases only
// letters that have never been returned. It replaces any other: it stores a copy,
// which starts from a count of 0, and then acknowledges the original.

const (
	// maxKept is the most bytes of letters to keep in memory for a later copy.
	maxKept = 32 << 20
	// maxReordered is the longest queue that is copied whole to keep its order.
	maxReordered = 100_000
)

// unackedLetter is a letter that has yet to be acknowledged.
type unackedLetter struct {
	wire.Stored
	page *page
}

// returns is how often the queue has counted s against a limit that it may have.
func (c *cursor) returns(s *wire.Stored) int64 {
	if c.copier == nil || !s.Redelivered {
		return 0
	}
	count, counted := wire.DeliveryCount(&s.Delivery)
	if !counted {
		return 0
	}
	return max(count, 1)
}

// scheduleCopy schedules a copy of s that this scan will skip.
func (c *cursor) scheduleCopy(p *page, s wire.Stored) {
	s.Info = s.Info.FinishedBy(c.id)
	c.due = append(c.due, unackedLetter{s, p})
}

// skip is the placer of letters that are not for the scan's caller.
func (c *cursor) skip(p *page, s wire.Stored, _ bool) {
	if c.returns(&s) > 0 {
		c.scheduleCopy(p, s)
	}
}

// postpone schedules a copy of s that this scan will read in its place.
func (c *cursor) postpone(p *page, s wire.Stored) {
	s.Info.PostponedBy = c.id
	c.postponed++
	c.due = append(c.due, unackedLetter{s, p})
}

// writeCopies stores the copies that are due. Those that fail stay due.
func (c *cursor) writeCopies() error {
	// The queue has the letters of a lost page back, and a copy would double them.
	c.due = slices.DeleteFunc(c.due, func(letter unackedLetter) bool { return letter.page.lost() })
	if len(c.due) == 0 {
		return nil
	}
	c.added.Add(int64(len(c.due)))
	confirmed, err := c.copier.write(c.due)
	var failed []unackedLetter
	for i, letter := range c.due {
		if confirmed[i] {
			c.copied[letter.page] = append(c.copied[letter.page], letter.DeliveryTag)
		} else {
			failed = append(failed, letter)
		}
	}
	c.added.Add(-int64(len(failed)))
	c.due = failed
	if err != nil {
		return fmt.Errorf("replace letters by copies, so that a delivery limit cannot drop them: %w", err)
	}
	return nil
}

// replaceDue stores the copies that are due, and removes their originals.
func (c *cursor) replaceDue() error {
	err := c.writeCopies()
	// Until its source has a new copy, a duplicate may be the one to survive.
	if err == nil {
		for p, tags := range c.duplicates.tags {
			c.copied[p] = append(c.copied[p], tags...)
		}
		clear(c.duplicates.tags)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for p, tags := range c.copied {
		err = errors.Join(err, p.remove(tags))
	}
	clear(c.copied)
	c.noteOldest()
	return err
}

// canMakeRoom reports whether taking more letters may get the copies accepted.
// A length limit counts only those that are ready.
func (c *cursor) canMakeRoom(err error) bool {
	size := 0
	for i := range c.due {
		size += c.due[i].Size
	}
	_, room := c.capacity()
	return errors.Is(err, errCopyRejected) && size < maxKept && room > 0
}

// replaceAll is replaceDue for a scan that has no more letters to return.
func (c *cursor) replaceAll() error {
	for {
		err := c.replaceDue()
		if !c.canMakeRoom(err) {
			return err
		}
		taken, takeErr := c.takePage(max(len(c.due), c.sizer.length), c.skip)
		if taken == 0 || takeErr != nil {
			return errors.Join(err, takeErr)
		}
	}
}

// scheduleKept schedules the copies of letters that the caller might have removed,
// and returns their number.
func (c *cursor) scheduleKept() (count int) {
	for _, number := range slices.Sorted(maps.Keys(c.pages)) {
		p := c.pages[number]
		for _, tag := range slices.Sorted(maps.Keys(p.kept)) {
			c.scheduleCopy(p, *p.kept[tag])
			count++
		}
	}
	return count
}

func (c *cursor) keepsOrder() bool { return !c.unordered && c.Size() <= maxReordered }

// finish releases every letter, in the order that the queue had.
func (c *cursor) finish() error {
	if c.lostPageError() != nil {
		c.unordered = true // the broker has mixed in what it took back
	}
	kept := c.scheduleKept()
	overtaking := 0
	switch {
	case !c.keepsOrder():
	case kept > 0:
		overtaking = c.Size() - c.removed - kept
	case c.moved > 0:
		overtaking = c.Size() - c.removed - c.moved
	}
	err := c.releaseAll()
	if err != nil || overtaking <= 0 {
		return err
	}
	return errors.Join(c.moveToBack(overtaking), c.releaseAll())
}

func (c *cursor) releaseAll() error {
	err := c.replaceAll()
	c.closePages(slices.Sorted(maps.Keys(c.pages)))
	return err
}

// moveToBack puts the first count letters behind the copies of those that came before them.
// Otherwise a scan that stops early would change what the next one finds first, and
// the order in which a redrive sends the letters of one key.
func (c *cursor) moveToBack(count int) error {
	move := func(p *page, s wire.Stored, _ bool) {
		dropped := c.dropIfDuplicate(p, &s)
		if !dropped {
			c.scheduleCopy(p, s)
		}
	}
	for count > 0 {
		taken, err := c.takePage(min(c.sizer.length, count), move)
		if taken == 0 || err != nil {
			return err
		}
		count -= taken
		if err := c.replaceDue(); err != nil && !c.canMakeRoom(err) {
			return err
		}
		c.closePages(c.emptyPages())
	}
	return nil
}

var errCopyRejected = errors.New("the queue is full, or has no leader")

// copier writes copies of letters to the queue that they came from. It has its
// own connection, since an alarm blocks all of one that publishes.
type copier struct {
	conn  *conn.Conn
	queue string
	// lifetime bounds how long copying can keep a message, unless it is 0.
	lifetime time.Duration
}

// openCopier returns an error if no copy could be written now.
func (s *Scanner) openCopier(ctx context.Context, queue string, lifetime time.Duration) (*copier, error) {
	c, err := s.endpoint.Dial(ctx, "copier")
	if err != nil {
		return nil, err
	}
	c.FailOnAlarm()
	err = c.Within(ctx, func() error { return c.TestPublish("") })
	if err != nil {
		c.Close()
		return nil, errors.Join(c.Blocked(), err)
	}
	return &copier{conn: c, queue: queue, lifetime: lifetime}, nil
}

// write stores a copy of each letter, in order, and reports which are confirmed.
func (c *copier) write(letters []unackedLetter) (confirmed []bool, _ error) {
	confirmed = make([]bool, len(letters))
	ctx, cancel := context.WithTimeout(context.Background(), conn.CallTimeout)
	defer cancel()
	// A full queue goes on rejecting a channel until it is a fifth empty, but lets
	// a new one use the room that the originals have left.
	err := c.conn.Within(ctx, func() error {
		return c.conn.OnChannel(func(channel *amqp.Channel) error { return c.writeOn(channel, letters, confirmed) })
	})
	if err != nil {
		err = errors.Join(c.conn.Blocked(), err)
	}
	return confirmed, err
}

func (c *copier) writeOn(channel *amqp.Channel, letters []unackedLetter, confirmed []bool) error {
	closes := channel.NotifyClose(make(chan *amqp.Error, 1))
	err := channel.Confirm(false)
	confirms := make([]*amqp.DeferredConfirmation, 0, len(letters))
	for now := time.Now(); err == nil && len(confirms) < len(letters); {
		msg := letters[len(confirms)].Replacement(now, c.lifetime)
		if wire.CheckHeaders(&msg, c.conn.Config.FrameSize, wire.CountHeadroom) != nil {
			delete(msg.Headers, wire.CopyHeader) // the letter matters more than the header
		}
		// A copy has no route only if the queue is gone, and the original with it.
		var confirm *amqp.DeferredConfirmation
		confirm, err = channel.PublishWithDeferredConfirm("", c.queue, false, false, msg)
		if err == nil {
			confirms = append(confirms, confirm)
		}
	}
	for i, confirm := range confirms {
		confirmed[i] = confirm.Wait()
		if !confirmed[i] && err == nil {
			err = errCopyRejected
		}
	}
	if err != nil && channel.IsClosed() {
		return conn.ClosedBy(<-closes)
	}
	return err
}
