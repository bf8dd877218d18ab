package kafka

import "time"

// replaySpan is long enough to get past all that a dead owner can have begun
// after its last commit.
const replaySpan = 3 * time.Second

// crashTracker finds the records of a partition that its last owner may have been
// handling when it died. Kafka counts no deliveries, so these are the ones that
// the last commit leaves open, and those that come in the first moments.
type crashTracker struct {
	// inheritedEnd is the offset below which the last owner had begun records.
	inheritedEnd int64
	// replaying is set after a death, until this owner is past what may have been the cause.
	replaying bool
	// until is zero before the first record.
	until time.Time
	// replays counts the unfinished records that may be the cause.
	replays   int
	handedOut bool
}

func newCrashTracker(last ownerState, o offsets) crashTracker {
	return crashTracker{inheritedEnd: o.next, replaying: last != stopped}
}

// begin reports whether the last owner may have died of a record that is due at
// the given time, or at once if that is zero.
func (c *crashTracker) begin(offset int64, due, now time.Time) (replay bool) {
	if !c.replaying {
		return false
	}
	if offset < c.inheritedEnd || c.until.IsZero() {
		c.until = now.Add(replaySpan)
	}
	if !now.Before(c.until) || due.After(now) {
		return false
	}
	c.replays++
	return true
}

func (c *crashTracker) finishReplay() { c.replays-- }

// handOut reports whether a commit must come before a record is delivered,
// which is so for an owner's first.
func (c *crashTracker) handOut() (commitFirst bool) {
	commitFirst, c.handedOut = !c.handedOut, true
	return commitFirst
}

// state returns what a commit must say now. seen is the offset after the last
// record that was read, and last is set for the last commit of a term.
func (c *crashTracker) state(seen int64, last bool) ownerState {
	if seen >= c.inheritedEnd && c.replays == 0 && !c.until.IsZero() && time.Now().After(c.until) {
		c.replaying = false
	}
	if c.replaying || c.handedOut && !last {
		return running
	}
	return stopped
}
