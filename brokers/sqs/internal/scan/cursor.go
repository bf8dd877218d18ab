package scan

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
	"github.com/mulligan/mulligan/brokers/sqs/internal/conn"
	"github.com/mulligan/mulligan/brokers/sqs/internal/topology"
	"github.com/mulligan/mulligan/internal/wait"
)

const (
	maxPolls  = 8
	pageBytes = 2 << 20
	// recheckEvery is the greatest age of the attributes on which a poll may rely.
	recheckEvery = time.Second
)

// cursor is one scan of a queue. All that it has received, late arrivals too, stays
// hidden until it is closed.
type cursor struct {
	api *conn.API
	// queue is as it was when the scan began.
	queue  topology.Queue
	size   int
	source sourceQueue
	hidden *hiddenSet
	limits Limits
	zeros  *falseZeros
	// late counts the letters that arrived after the scan began.
	late atomic.Int64

	// reading guards the rest. Polls start only under it, so a slow reader stops them.
	reading sync.Mutex
	polls   *wait.Group
	replies chan reply
	// asked counts the messages that the polls under way may bring, and open those polls.
	asked, open int
	// hadFullReply is set once a reply has been as large as it could be.
	hadFullReply bool

	// seen is needed because SQS may deliver a message twice. found counts those of
	// them that belong to the scan.
	seen  idSet
	found int
	// snapshot is nil unless the scan removes letters.
	snapshot *snapshot
	// maxLetters is the first count that is too recent to leave out a letter of the scan.
	maxLetters *int
	ahead      readAhead

	began time.Time
	// latest is what SQS said of the queue at checkedAt.
	latest    topology.Queue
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

func (s *Scanner) newCursor(api *conn.API, q topology.Queue, source sourceQueue, limits Limits) *cursor {
	now := time.Now()
	return &cursor{
		api: api, queue: q, size: q.Depth(), source: source, limits: limits, zeros: &s.zeros,
		hidden: newHiddenSet(api, q, limits.Visibility, s.log), polls: wait.NewGroup(), replies: make(chan reply, maxPolls), seen: idSet{},
		began: now, latest: q, checkedAt: now,
	}
}

func (c *cursor) Size() int { return c.size }

func (c *cursor) Shortfall() string { return c.shortfall }

// lacking is how many letters the scan has yet to find: by the snapshot, or else about.
func (c *cursor) lacking() int {
	if c.snapshot.hasIDs() {
		return len(c.snapshot.ids) - c.found
	}
	return c.size - c.found
}

func (c *cursor) Next(ctx context.Context) ([]driver.Found, error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	if err := c.snapshot.finish(ctx); err != nil {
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
		if err := c.takeReply(<-c.replies); err != nil {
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
	if c.snapshot.hasIDs() && c.lacking() == 0 {
		return c.end(c.snapshot.shortfall)
	}
	var full bool
	if least := quietReplies - c.quiet.replies; least > 0 {
		full, err = c.poll(ctx, least)
		if err != nil {
			return err
		}
	}
	switch {
	case c.open > 0:
		return c.awaitReply(ctx)
	case len(c.ahead.deferred) > 0:
		c.quiet = quiet{since: time.Now()}
		return c.releaseDeferred(ctx)
	default:
		return c.endRound(ctx, full)
	}
}

func (c *cursor) awaitReply(ctx context.Context) error {
	select {
	case r := <-c.replies:
		late := c.late.Load()
		if err := c.takeReply(r); err != nil {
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
	if c.snapshot.hasIDs() {
		// This scan knows its last letter, and Close would wait for a spare poll.
		least = 1
	}
	wait := conn.ShortWait
	if c.quiet.rounds > 0 {
		// The short polls have brought nothing, and may have missed a message.
		wait = conn.IdleWait
	}
	for wanted := min(max(c.lacking()/conn.MaxBatch, least), maxPolls); c.open < wanted; c.open++ {
		count := min(c.limits.Hidden-c.hidden.size()-c.asked, conn.MaxBatch)
		if count <= 0 {
			return true, nil
		}
		started := c.polls.Go(func() {
			messages, err := c.hidden.receive(c.polls.Context(), count, wait)
			c.replies <- reply{count, messages, err}
		})
		if !started {
			return false, c.polls.Context().Err()
		}
		c.asked += count
	}
	return false, nil
}

// recheck counts the queue again, and fails if reading it has become unsafe.
func (c *cursor) recheck(ctx context.Context) error {
	asked := time.Now()
	now, err := topology.DescribeQueue(ctx, c.api, c.queue.Name, c.queue.URL)
	if err != nil {
		return err
	}
	if err := checkNoRedrivePolicy(now); err != nil {
		return err
	}
	c.latest, c.checkedAt = now, asked
	if c.maxLetters == nil && c.snapshot == nil && asked.Sub(c.began) >= c.limits.CountLag {
		c.maxLetters = new(now.Depth())
	}
	return nil
}

// takeReply keeps the letters in r that belong to the scan and are new to it.
func (c *cursor) takeReply(r reply) error {
	c.open, c.asked = c.open-1, c.asked-r.asked
	if r.err != nil {
		return fmt.Errorf("receive from queue %q: %w", c.queue.Name, r.err)
	}
	c.hadFullReply = c.hadFullReply || len(r.messages) == r.asked
	var fresh letterBatch
	noRoom := c.ahead.bytes >= c.limits.ReadAhead
	for _, m := range r.messages {
		found, size := c.source.letter(m, c.latest)
		switch {
		case c.seen.has(found.Handle):
		case !c.owns(found):
			c.seen.add(found.Handle)
			c.late.Add(1)
		case noRoom:
			fresh.add(driver.Found{Handle: found.Handle}, size)
		default:
			c.seen.add(found.Handle)
			c.found++
			fresh.add(found, size)
		}
	}
	c.ahead.add(fresh, noRoom)
	return nil
}

// owns reports whether a letter was in the queue when the scan began.
func (c *cursor) owns(found driver.Found) bool {
	switch {
	case c.snapshot.hasIDs():
		return c.snapshot.ids.has(found.Handle)
	case found.Move != nil && c.maxLetters != nil && c.found >= *c.maxLetters:
		// A moved letter has the time of its first sending, so while SQS works through
		// an old backlog, nothing else would end the scan.
		return false
	default:
		return !found.At.After(c.queue.AsOf)
	}
}

func (c *cursor) Remove(ctx context.Context, ids []string) error { return c.hidden.remove(ctx, ids) }

// Close sees the polls through first: they would take what is released.
func (c *cursor) Close(ctx context.Context) error {
	c.polls.Drain(ctx)
	switch left := c.hidden.size(); {
	case left > 0 && c.latest.Depth() == 0:
		c.zeros.add(c.queue.Name, c.limits.CountLag)
	case c.ended || c.hidden.removed.Load() > 0:
		c.zeros.forget(c.queue.Name)
	}
	return errors.Join(c.hidden.releaseAll(ctx), c.snapshot.close(ctx))
}

// idSet has a hash of each message's id.
type idSet map[uint64]struct{}

var idSeed = maphash.MakeSeed()

func (s idSet) add(id string) { s[maphash.String(idSeed, id)] = struct{}{} }

func (s idSet) has(id string) bool {
	_, ok := s[maphash.String(idSeed, id)]
	return ok
}
