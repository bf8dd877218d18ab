package scan

import (
	"context"
	"fmt"
	"time"

	"github.com/mulligan/mulligan/internal/awsname"
)

// Neither of SQS's signs of an end can be trusted alone. A poll may come back
// empty from a queue that has messages, and the counts may be a minute old.
const (
	// quietReplies make a round. They are asked for at once, so a round costs one wait.
	quietReplies = 3
	// confirmTime is how long the polls must bring nothing before they are believed.
	confirmTime = 3 * time.Second
)

// The shortfalls, which say why a scan has missed letters.
const (
	behindHeads   = "a FIFO queue shows only the first letters of each message group, and none of a group that another reader is hiding"
	notGiven      = "SQS counts more letters than it gave: another reader may be hiding them, or the count may lag, so try again in a minute"
	notFoundAgain = "letters that were there at the start did not come again: another reader may be hiding them, or they have been deleted or have expired"
)

// quiet is a time in which a scan has found no new letter of its own.
type quiet struct {
	since time.Time
	// replies belong to the round that is under way, and rounds are those before it.
	replies, rounds int
	// arrivals is set once a late letter has come.
	arrivals bool
	// countsLag is set once the counts have contradicted the polls.
	countsLag bool
}

// endRound returns io.EOF if the scan is over, and nil if it must poll again.
func (c *cursor) endRound(ctx context.Context, full bool) error {
	if err := c.recheck(ctx); err != nil {
		return err
	}
	now, hidden := c.latest, c.hidden.undeleted()
	// Another reader that hides a FIFO group explains visible letters that do not come.
	explained := awsname.IsFIFO(now.Name) && now.Hidden > hidden
	c.quiet.countsLag = c.quiet.countsLag || now.Hidden < hidden || now.Visible > 0 && !explained
	c.quiet.replies = 0
	c.quiet.rounds++

	shortfall, wait := c.shortfallIfQuiet(hidden, full)
	if wait > 0 && (c.quiet.rounds == 1 || time.Since(c.quiet.since) < wait) {
		return nil
	}
	return c.end(shortfall)
}

// shortfallIfQuiet says what the scan has missed, if it stays quiet for that long.
func (c *cursor) shortfallIfQuiet(hidden int, full bool) (shortfall string, wait time.Duration) {
	now := c.latest
	allHidden := now.Hidden == hidden && now.Depth() == hidden
	// Counts that show this scan's own work are no older than the scan.
	proven := allHidden && c.found > 0 && c.lacking() <= 0 && c.queue.Visible > 0
	switch {
	case proven || full && allHidden && hidden > 0:
		return "", 0
	case full:
		return fmt.Sprintf("SQS hides letters while they are read, so a scan covers at most %d", c.limits.Hidden), 0
	case c.blocksGroups(hidden) && now.Depth() > hidden && (c.lacking() > 0 || now.Hidden == hidden):
		return behindHeads, 0
	case c.snapshot.hasIDs():
		return notFoundAgain, c.missingWait()
	case c.blocksGroups(hidden) && !allHidden:
		return behindHeads, c.missingWait()
	case c.countsMore(hidden) && awsname.IsFIFO(now.Name):
		return behindHeads, c.missingWait()
	case c.countsMore(hidden):
		return notGiven, c.missingWait()
	default:
		return "", c.limits.endWait
	}
}

// blocksGroups reports whether letters of the scan may wait behind those that it
// hides. Only later arrivals can be behind a late one.
func (c *cursor) blocksGroups(hidden int) bool {
	return awsname.IsFIFO(c.queue.Name) && c.hadFullReply && hidden > int(c.late.Load()) && c.lacking() != 0
}

// countsMore reports whether SQS counts letters that the scan should have found.
func (c *cursor) countsMore(hidden int) bool {
	now := c.latest
	if c.lacking() > 0 && now.Depth() > hidden {
		return true
	}
	// The first count may have been too low. But a visible letter proves nothing
	// where it can be one that has just arrived.
	if c.quiet.arrivals || awsname.IsFIFO(now.Name) && hidden > 0 {
		return now.Hidden > len(c.seen)
	}
	return now.Hidden+now.Visible > len(c.seen)
}

// missingWait is how long to wait for letters that seem to be missing.
func (c *cursor) missingWait() time.Duration {
	switch {
	case c.quiet.arrivals:
		return c.limits.lateWait
	case c.quiet.countsLag:
		return c.limits.CountWait
	default:
		return confirmTime
	}
}
