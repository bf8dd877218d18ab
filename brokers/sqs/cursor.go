package sqs

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/mulligan/mulligan/brokers/driver"
)

const (
	maxPolls  = 8
	pageBytes = 2 << 20
	// recheckEvery is the greatest age of the attributes on which a poll may rely.
	recheckEvery = time.Second
)

// scanLimits are fixed, except in tests.
type scanLimits struct {
	// hidden is the most messages that a pass hides at once, and readAhead the most
	// bytes that it keeps for a reader who has not asked for them.
	hidden, readAhead int
	// countLag is the most by which SQS's counts are out of date.
	countLag time.Duration
	// countPatience is how long a pass waits for counts that disagree with its polls.
	// It is shorter than the wait of the next in line for the lock.
	countPatience time.Duration
	// censusTime is how long a census may go on finding letters.
	censusTime time.Duration
}

var defaultScanLimits = scanLimits{
	hidden: driver.ScanLimit, readAhead: 16 << 20, countLag: time.Minute, countPatience: 20 * time.Second, censusTime: 10 * time.Second,
}

// idSet has a hash of each message's id.
type idSet map[uint64]struct{}

var idSeed = maphash.MakeSeed()

func (s idSet) add(id string) { s[maphash.String(idSeed, id)] = struct{}{} }

func (s idSet) has(id string) bool {
	_, ok := s[maphash.String(idSeed, id)]
	return ok
}

// cursor is a pass over a queue. SQS has no way to look but to receive, so all
// that the pass has met, late arrivals too, stays hidden in hoard until the end.
type cursor struct {
	api *api
	// queue is as it was when the pass began.
	queue  queue
	size   int
	feeder feeder
	hoard  *hoard
	limits scanLimits
	zeros  *falseZeros
	// notes is set for a suspect queue, whose reader has a message waiting.
	notes bool
	late  atomic.Int64

	// turn guards the rest. Polls start only under it, so a slow reader stops them.
	turn    sync.Mutex
	polls   *crew
	replies chan reply
	// asked counts the messages that the polls under way may bring, and open those polls.
	asked, open int
	// crowded is set once a reply has been as large as it could be.
	crowded bool

	// seen is needed because SQS may deliver a message twice. met counts those of
	// them that belong to the pass.
	seen idSet
	met  int
	// census is nil unless the pass removes letters.
	census *census
	// ceiling is the first count that is too recent to leave out a letter of the pass.
	ceiling *int
	ahead   readAhead

	began time.Time
	// latest is what SQS said of the queue at checkedAt.
	latest    queue
	checkedAt time.Time
	quiet     quiet
	ended     bool
	shortfall string
}

type reply struct {
	asked    int
	messages []types.Message
	err      error
}

func (c *cursor) Size() int         { return c.size }
func (c *cursor) Shortfall() string { return c.shortfall }

// lacking is how many letters the pass has yet to find: by the census, or else about.
func (c *cursor) lacking() int {
	if c.census.isBinding() {
		return len(c.census.members) - c.met
	}
	return c.size - c.met
}

func (c *cursor) Next(ctx context.Context) ([]driver.Found, error) {
	c.turn.Lock()
	defer c.turn.Unlock()
	if err := c.census.finish(ctx); err != nil {
		return nil, err
	}
	if c.quiet.since.IsZero() {
		c.quiet.since = time.Now()
	}
	for c.ahead.isEmpty() {
		if err := c.advance(ctx); err != nil {
			return nil, err
		}
	}
	c.quiet = quiet{}
	for len(c.replies) > 0 && c.ahead.bytes < pageBytes {
		if err := c.sift(<-c.replies); err != nil {
			return nil, err
		}
	}
	return c.ahead.page(), nil
}

// advance waits for one reply or, after a round of quiet ones, sees whether that is the end.
func (c *cursor) advance(ctx context.Context) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	if c.census.isBinding() && c.lacking() == 0 {
		return c.end(c.census.shortfall)
	}
	var full bool
	if least := quietReplies - c.quiet.replies; least > 0 {
		if full, err = c.poll(ctx, least); err != nil {
			return err
		}
	}
	switch {
	case c.open > 0:
		return c.awaitReply(ctx)
	case len(c.ahead.parked) > 0:
		c.quiet = quiet{since: time.Now()}
		return c.unpark(ctx)
	default:
		return c.endRound(ctx, full)
	}
}

func (c *cursor) awaitReply(ctx context.Context) error {
	select {
	case r := <-c.replies:
		late := c.late.Load()
		if err := c.sift(r); err != nil {
			return err
		}
		arrived := c.late.Load() > late
		c.quiet.arrivals = c.quiet.arrivals || arrived
		// Repeats say nothing of the end: after a stall, thousands come before the rest.
		if len(r.messages) == 0 || arrived || c.lacking() <= 0 {
			c.quiet.replies++
		}
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *cursor) end(shortfall string) error {
	c.ended, c.shortfall, c.quiet = true, shortfall, quiet{}
	return io.EOF
}

// poll starts polls until least are under way, or more while letters are
// lacking. It reports whether the limit on hidden messages stopped it.
func (c *cursor) poll(ctx context.Context, least int) (full bool, err error) {
	if time.Since(c.checkedAt) >= recheckEvery {
		if err := c.recheck(ctx); err != nil {
			return false, err
		}
	}
	if c.census.isBinding() {
		// This pass knows its last letter, and Close would wait for a spare poll.
		least = 1
	}
	wait := shortWait
	if c.quiet.rounds > 0 {
		// A longer poll is less likely to miss a message.
		wait = idleWait
	}
	for wanted := min(max(c.lacking()/maxBatch, least), maxPolls); c.open < wanted; c.open++ {
		count := min(c.limits.hidden-c.hoard.size()-c.asked, maxBatch)
		if count <= 0 {
			return true, nil
		}
		c.asked += count
		c.polls.Go(func() {
			messages, err := c.hoard.receive(c.polls.ctx, count, wait)
			c.replies <- reply{count, messages, err}
		})
	}
	return false, nil
}

// recheck counts the queue again, and fails if reading it has become unsafe.
func (c *cursor) recheck(ctx context.Context) error {
	asked := time.Now()
	now, err := c.api.describeQueue(ctx, c.queue.name, c.queue.url)
	if err != nil {
		return err
	}
	if err := checkNoRedrivePolicy(now); err != nil {
		return err
	}
	c.latest, c.checkedAt = now, asked
	if c.ceiling == nil && c.census == nil && asked.Sub(c.began) >= c.limits.countLag {
		c.ceiling = new(now.depth())
	}
	return nil
}

// sift keeps the letters in r that belong to the pass and are new to it.
func (c *cursor) sift(r reply) error {
	c.open, c.asked = c.open-1, c.asked-r.asked
	if r.err != nil {
		return fmt.Errorf("receive from queue %q: %w", c.queue.name, r.err)
	}
	c.crowded = c.crowded || len(r.messages) == r.asked
	var fresh letterBatch
	noRoom := c.ahead.bytes >= c.limits.readAhead
	for _, m := range r.messages {
		found, size := c.feeder.found(m, c.latest)
		switch {
		case c.seen.has(found.Handle):
		case !c.owns(found):
			c.seen.add(found.Handle)
			c.late.Add(1)
		case noRoom:
			fresh.add(driver.Found{Handle: found.Handle}, size)
		default:
			c.seen.add(found.Handle)
			c.met++
			fresh.add(found, size)
		}
	}
	c.ahead.add(fresh, noRoom)
	return nil
}

// owns reports whether a letter was in the queue when the pass began.
func (c *cursor) owns(found driver.Found) bool {
	switch {
	case c.census.isBinding():
		return c.census.members.has(found.Handle)
	case found.Move != nil && c.ceiling != nil && c.met >= *c.ceiling:
		// A moved letter has the time of its first sending, so while SQS works through
		// an old backlog, nothing else would end the pass.
		return false
	default:
		return !found.At.After(c.queue.asOf)
	}
}

func (c *cursor) Remove(ctx context.Context, ids []string) error { return c.hoard.remove(ctx, ids) }

// Close sees the polls through first: they would take what is given back.
func (c *cursor) Close(ctx context.Context) error {
	c.polls.finish(ctx)
	switch left := c.hoard.size(); {
	case left > 0 && c.latest.depth() == 0:
		c.zeros.note(c.queue.name, c.limits.countLag)
	case c.ended || c.hoard.removed.Load() > 0:
		c.zeros.forget(c.queue.name)
	}
	return errors.Join(c.hoard.giveBack(ctx), c.census.close(ctx))
}
