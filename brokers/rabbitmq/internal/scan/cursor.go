package scan

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/conn"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/wire"
	"github.com/mulligan/mulligan/internal/wait"
)

// cursor reads the first Size messages of a queue, and leaves them unacknowledged.
//
// Its calls to the broker run as tasks. Aborting the connection would end them
// sooner, but a redrive that is interrupted must still remove what it has sent.
type cursor struct {
	*queueView
	// id is written in the copies that this scan makes.
	id       string
	began    time.Time
	removing bool
	// unordered is set for a queue whose order does not matter.
	unordered bool
	traits    traits
	// copier is nil where the queue is known to have no delivery limit.
	copier *copier
	limits Limits
	tasks  sync.WaitGroup
	// closed is called at the end of Close.
	closed func()

	// received counts the scan's letters and copies that have been read, and arrived
	// the other messages. added counts the copies that have been made.
	received, arrived, added atomic.Int64
	keptSize                 atomic.Int64
	// oldest is the first page that still holds a message, or nil.
	oldest atomic.Pointer[page]

	// These belong to Next and to its one task.
	sizer       pageSizer
	pendingRead chan readResult
	shortfall   string
	lastPage    int
	found       []driver.Found
	// amongCopies is set from the first copy that another scan has made since this one began.
	amongCopies bool
	// originals counts the scan's own letters that have been read, moved those that
	// went to the back of the queue, and postponed those that are to be read there.
	originals, moved, postponed int
	// due are waiting for a copy, and copied has the tags of those that have one.
	due        []unackedLetter
	copied     map[*page][]uint64
	duplicates duplicates

	mu      sync.Mutex
	pages   map[int]*page
	removed int
}

type readResult struct {
	found     []driver.Found
	shortfall string
	err       error
}

func (c *cursor) Size() int { return c.start.Messages }

func (c *cursor) Shortfall() string { return c.shortfall }

func (c *cursor) Next(ctx context.Context) ([]driver.Found, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if c.pendingRead == nil {
		result := make(chan readResult, 1)
		c.pendingRead = result
		c.tasks.Go(func() { result <- c.read() })
	}
	select {
	case r := <-c.pendingRead:
		c.pendingRead, c.shortfall = nil, r.shortfall
		if r.err == nil && len(r.found) == 0 {
			return nil, io.EOF
		}
		return r.found, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *cursor) read() readResult {
	for {
		if err := c.lostPageError(); err != nil {
			return readResult{err: err}
		}
		if err := c.replaceDue(); err != nil && !c.canMakeRoom(err) {
			return readResult{err: err}
		}
		if found := c.found; len(found) > 0 {
			c.found = nil
			return readResult{found: found}
		}
		more, end := c.advance()
		if !more {
			return end
		}
	}
}

// advance takes the next page, or says how the scan ends.
func (c *cursor) advance() (more bool, end readResult) {
	unread := c.Size() - c.originals + c.postponed
	switch {
	case unread == 0 && c.shared:
		return false, readResult{shortfall: "another reader was on the queue, and the messages that it was hiding were neither counted nor read"}
	case unread == 0 && c.traits.hiding.IsSet():
		return false, readResult{shortfall: fmt.Sprintf("%v, so letters that were read a moment ago are hidden: mulligan doctor gives the cure", c.traits.hiding)}
	case unread == 0:
		return false, readResult{}
	}
	// A new consumer goes through the queue's log behind the emptied pages' last
	// acknowledgements, so they are closed after it unless their channels are needed.
	if _, room := c.capacity(); room == 0 {
		c.closePages(c.emptyPages())
	}
	defer c.closePages(c.emptyPages())
	unacked, room := c.capacity()
	if room == 0 {
		return false, readResult{shortfall: fmt.Sprintf("RabbitMQ hides the messages that are being read, and %d are as many as one scan may hide: %d were not reached", unacked, unread)}
	}
	taken, err := c.takePage(min(c.sizer.length, unread, room), c.placeLetter)
	if err == nil && taken == 0 {
		return false, readResult{shortfall: fmt.Sprintf("%d of the messages were taken by another reader, or expired, before they were reached", unread)}
	}
	return err == nil, readResult{err: err}
}

// placeLetter is the placer of a scan that is reading. It adds to c.found the letters
// that are for its caller.
func (c *cursor) placeLetter(p *page, s wire.Stored, spilled bool) {
	finished := slices.Contains(s.Info.Finished, c.id)
	original := !finished && s.Info.PostponedBy != c.id
	// Another scan's copies go behind all that was here, so whatever is among them is newer.
	recopied := original && s.Info.Latest.After(c.began)
	c.amongCopies = c.amongCopies || recopied
	if original && (c.originals == c.Size() || c.amongCopies && !recopied) {
		c.arrived.Add(1)
		c.skip(p, s, spilled)
		return
	}
	c.received.Add(1)
	switch {
	case finished:
		c.skip(p, s, spilled)
		return
	case original:
		c.originals++
	default:
		c.postponed--
	}
	dropped := c.dropIfDuplicate(p, &s)
	if dropped {
		c.mu.Lock()
		c.removed++
		c.mu.Unlock()
		return
	}
	returns := c.returns(&s)

	// A letter that its caller may remove must stay unacknowledged, where a kill would count
	// against it. That is risked only with one return behind it.
	unsafe := c.removing && returns > 0 && (returns > 1 || c.keptSize.Load() > maxKept)
	follows := original && c.postponed > 0 && c.keepsOrder()
	postponed := spilled || unsafe || follows
	if original && (postponed || returns > 0 && !c.removing) {
		c.moved++
	}
	switch {
	case postponed:
		c.postpone(p, s)
		return
	case returns > 0 && c.removing:
		p.kept[s.DeliveryTag] = new(s)
		c.keptSize.Add(int64(s.Size))
	case returns > 0:
		c.scheduleCopy(p, s)
	}
	raw := wire.RawOf(&s.Delivery)
	raw.ExpiresAt = wire.ExpiryOf(&s, &raw, c.traits.ttl)
	c.found = append(c.found, driver.Found{Raw: raw, Handle: strconv.Itoa(p.number) + "/" + strconv.FormatUint(s.DeliveryTag, 10)})
}

func (c *cursor) Remove(ctx context.Context, handles []string) error {
	tags := map[int][]uint64{}
	for _, handle := range handles {
		before, after, _ := strings.Cut(handle, "/")
		number, badNumber := strconv.Atoi(before)
		tag, badTag := strconv.ParseUint(after, 10, 64)
		if badNumber != nil || badTag != nil {
			return fmt.Errorf("%.40q is not a handle of this scan", handle)
		}
		tags[number] = append(tags[number], tag)
	}
	_, err := await(ctx, &c.tasks, func() (struct{}, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		defer c.noteOldest()
		var errs []error
		for number, tags := range tags {
			if p := c.pages[number]; p != nil {
				unacked, kept := len(p.unacked), p.keptSize()
				errs = append(errs, p.remove(tags))
				c.removed += unacked - len(p.unacked)
				c.keptSize.Add(p.keptSize() - kept)
			}
		}
		return struct{}{}, errors.Join(slices.Compact(errs)...)
	})
	return err
}

// Arrivals counts too few while a page or a copy is on its way, and never too many of its own.
func (c *cursor) Arrivals(ctx context.Context) (int, error) {
	own := c.received.Load()
	arrived := c.arrived.Load()
	state, err := await(ctx, &c.tasks, c.look)
	expected := int64(c.Size()) + c.added.Load() - own
	return int(arrived + max(int64(state.Messages)-expected, 0)), err
}

func (c *cursor) Close(ctx context.Context) error {
	defer c.disconnect()
	if c.copier != nil {
		defer context.AfterFunc(ctx, c.copier.conn.Abort)()
	}
	return c.conn.Within(ctx, func() error {
		c.tasks.Wait()
		return c.finish()
	})
}

func (c *cursor) disconnect() {
	c.conn.Close()
	if c.copier != nil {
		c.copier.conn.Close()
	}
	c.closed()
}

// await is wait.For, with an error that names the broker if ctx ends first.
func await[T any](ctx context.Context, tasks *sync.WaitGroup, call func() (T, error)) (T, error) {
	result, err := wait.For(ctx, tasks, call)
	if err != nil && errors.Is(err, ctx.Err()) {
		err = conn.NoAnswer(ctx)
	}
	return result, err
}
