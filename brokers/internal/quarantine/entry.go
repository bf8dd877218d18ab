package quarantine

import (
	"slices"
	"time"
)

// entry is a message in a consumer's suspect queue. One is written before a
// redelivered message runs, and another once the process has survived it, so a
// trial with only the first is a crash. Keeping them beside the message, and not on
// it, leaves its place and its key's order as they are.
type entry struct {
	Version int `json:"v"`
	// Trial pairs the entries.
	Trial string `json:"trial"`
	// Suspect is the message's fingerprint.
	Suspect  string `json:"suspect"`
	Survived bool   `json:"survived"`
	// Joined is set if others ran beside it, and Shared too if they did from the start.
	Joined bool `json:"joined,omitempty"`
	Shared bool `json:"shared,omitempty"`
	// LifetimeMillis is more than the process lived, if this is the trial's last entry.
	LifetimeMillis int64 `json:"lifetime_ms,omitempty"`
}

// pastCrashes are the trials of one message in which the process died: while it ran
// alone, after others had joined it, and beside others from the start.
type pastCrashes struct {
	alone, joined, shared []string
	// lifetime is more than any of those processes lived, but for those that lived long.
	lifetime time.Duration
}

func (p pastCrashes) all() []string { return slices.Concat(p.alone, p.joined, p.shared) }

func (p pastCrashes) with(trial string, e entry) pastCrashes {
	switch {
	case e.Shared:
		p.shared = append(p.shared, trial)
	case e.Joined:
		p.joined = append(p.joined, trial)
	default:
		p.alone = append(p.alone, trial)
	}
	if e.LifetimeMillis < longLife.Milliseconds() {
		p.lifetime = max(p.lifetime, time.Duration(e.LifetimeMillis)*time.Millisecond)
	}
	return p
}

func (p pastCrashes) callForIsolation() bool {
	return len(p.alone)+len(p.joined) > 0 || len(p.shared) >= crashesToIsolate
}
