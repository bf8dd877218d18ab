package commitlog

import "time"

// replaySpan is long enough to get past all that a dead owner can have begun
// after its last commit.
const replaySpan = 3 * time.Second

// CrashTracker finds the records of a partition that its last owner may have been
// handling when it died. Kafka counts no deliveries, so these are the ones that
// the last commit leaves open, and those that come in the first moments.
type CrashTracker struct {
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

// NewCrashTracker takes what [Restore] made of the last commit.
func NewCrashTracker(last OwnerState, o Offsets) CrashTracker {
	return CrashTracker{inheritedEnd: o.Next, replaying: last != stopped}
}

// Begin reports whether the last owner may have died of a record that is due at
// the given time, or at once if that is zero.
func (c *CrashTracker) Begin(offset int64, due, now time.Time) (replay bool) {
	if !c.replaying {
		return false
	}
	if c.Inherited(offset) || c.until.IsZero() {
		c.until = now.Add(replaySpan)
	}
	if !now.Before(c.until) || due.After(now) {
		return false
	}
	c.replays++
	return true
}

// FinishReplay is called once for each record that Begin reported, when it is finished.
func (c *CrashTracker) FinishReplay() { c.replays-- }

// HandOut reports whether a commit must come before a record is delivered,
// which is so for an owner's first.
func (c *CrashTracker) HandOut() (commitFirst bool) {
	commitFirst, c.handedOut = !c.handedOut, true
	return commitFirst
}

// State returns what a commit must say now. seen is the offset after the last
// record that was read, and last is set for the last commit of an assignment.
func (c *CrashTracker) State(seen int64, last bool) OwnerState {
	if seen >= c.inheritedEnd && c.replays == 0 && !c.until.IsZero() && time.Now().After(c.until) {
		c.replaying = false
	}
	if c.replaying || c.handedOut && !last {
		return running
	}
	return stopped
}

// IsTimed reports whether State may change with the passing of time alone.
func (c *CrashTracker) IsTimed() bool { return c.replaying && time.Now().Before(c.until) }

// Inherited reports whether the last owner had begun the record at offset.
func (c *CrashTracker) Inherited(offset int64) bool { return offset < c.inheritedEnd }

// ForgetFrom is for a log that has lost the records from offset on.
func (c *CrashTracker) ForgetFrom(offset int64) { c.inheritedEnd = min(c.inheritedEnd, offset) }

// RuleOut is for a partition with nothing unfinished, which cannot have killed the last owner.
func (c *CrashTracker) RuleOut() { c.replaying = false }
