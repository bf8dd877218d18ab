package sqs

import (
	"context"
	"fmt"
	"time"
)

// Neither of SQS's signs of an end can be trusted alone. A poll may come back
// empty from a queue that has messages, and the counts may be a minute old.
const (
	// quietReplies make a round. They are asked for at once, so a round costs one wait.
	quietReplies = 3
	// confirmTime is how long the polls must bring nothing, unless the counts prove
	// the end. It outlasts noteCover.
	confirmTime = 3 * time.Second
	// latePatience is how long a pass that lacks letters reads on through late arrivals.
	latePatience = 5 * time.Second
)

const (
	behindHeads = "a FIFO queue shows only the first letters of each message group, and none of a group that another reader holds"
	notGiven    = "SQS counts more letters than it gave: another reader may be hiding them, or the count may lag, so try again in a minute"
	notMetAgain = "letters that were there at the start did not come again: another reader may be hiding them, or they have been deleted or have expired"
)

// quiet is a time in which a pass has met no new letter of its own.
type quiet struct {
	since time.Time
	// replies belong to the round that is under way, and rounds are those before it.
	replies, rounds int
	// arrivals is set once a late letter has come.
	arrivals bool
	// countsLag is set once the counts have contradicted the polls.
	countsLag bool
}

// endRound returns io.EOF if the pass is over, and nil if it must poll again.
func (c *cursor) endRound(ctx context.Context, full bool) error {
	if err := c.recheck(ctx); err != nil {
		return err
	}
	now, held := c.latest, c.hoard.staying()
	// Another reader that holds a FIFO group explains visible letters that do not come.
	explained := isFIFO(now.name) && now.hidden > held
	c.quiet.countsLag = c.quiet.countsLag || now.hidden < held || now.visible > 0 && !explained
	c.quiet.replies = 0
	c.quiet.rounds++

	shortfall, wait := c.verdict(held, full)
	if wait > 0 && (c.quiet.rounds == 1 || time.Since(c.quiet.since) < wait) {
		return nil
	}
	return c.end(shortfall)
}

// verdict says what the pass has missed, if it stays quiet for that long.
func (c *cursor) verdict(held int, full bool) (shortfall string, wait time.Duration) {
	now := c.latest
	allHeld := now.hidden == held && now.depth() == held
	// Counts that show this pass's own work are no older than the pass.
	proven := allHeld && c.met > 0 && c.lacking() <= 0 && c.queue.visible > 0
	switch {
	case proven || full && allHeld && held > 0:
		return "", 0
	case full:
		return fmt.Sprintf("SQS hides letters while they are read, so a scan covers at most %d", c.limits.hidden), 0
	case c.blocksGroups(held) && now.depth() > held && (c.lacking() > 0 || now.hidden == held):
		return behindHeads, 0
	case c.census.isBinding():
		return notMetAgain, c.patience()
	case c.blocksGroups(held) && !allHeld:
		return behindHeads, c.patience()
	case c.countsMore(held) && isFIFO(now.name):
		return behindHeads, c.patience()
	case c.countsMore(held):
		return notGiven, c.patience()
	case c.notes:
		return "", 0
	default:
		return "", confirmTime
	}
}

// blocksGroups reports whether letters of the pass may wait behind those that it
// holds. Only later arrivals can be behind a late one.
func (c *cursor) blocksGroups(held int) bool {
	return isFIFO(c.queue.name) && c.crowded && held > int(c.late.Load()) && c.lacking() != 0
}

// countsMore reports whether SQS counts letters that the pass should have met.
func (c *cursor) countsMore(held int) bool {
	now := c.latest
	if c.lacking() > 0 && now.depth() > held {
		return true
	}
	// The first count may have been too low. But a visible letter proves nothing
	// where it can be one that has just arrived.
	if c.quiet.arrivals || isFIFO(now.name) && held > 0 {
		return now.hidden > len(c.seen)
	}
	return now.hidden+now.visible > len(c.seen)
}

// patience is how long to wait for letters that seem to be missing.
func (c *cursor) patience() time.Duration {
	switch {
	case c.notes:
		return confirmTime
	case c.quiet.arrivals:
		return latePatience
	case c.quiet.countsLag:
		return c.limits.countPatience
	default:
		return confirmTime
	}
}
