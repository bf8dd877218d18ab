package operatortest

import (
	"fmt"
	"math"
	"slices"
	"sync"
)

// state is where the ledger has a message.
type state string

const (
	// expected is a message that has yet to reach the handler for the first time.
	expected state = "expected"
	dead     state = "dead"
	handled  state = "handled"
	purged   state = "purged"
	// replaced is the original of an edit.
	replaced state = "replaced"
	// unsent is an edit that was never sent.
	unsent state = "unsent"
)

// always is a number of failures that is never used up.
const always = math.MaxInt

// order is one message. No other order of any service has its payload.
type order struct {
	payload, cause, key string
	// sharesID is set if it is published with an id that others have too.
	sharesID bool
}

type entry struct {
	order
	state state
	// failures is how many more deliveries will fail.
	failures int
	// id is what the last listing gave.
	id string

	// The rest is about the current round.
	wasDead, arrived bool
	redeliveries     int
}

// untouched reports whether it has been a dead letter for the whole round.
func (e *entry) untouched() bool { return e.wasDead && e.redeliveries == 0 && e.state == dead }

// ledger knows where each message of one consumer should be. It hears from the
// handler, and is audited after each round of commands.
type ledger struct {
	mu      sync.Mutex
	entries []*entry
	// failed counts the deliveries that failed, and written the dead letters that came of them.
	failed, written int
	faults          []error
}

func (l *ledger) fault(format string, args ...any) {
	l.faults = append(l.faults, fmt.Errorf(format, args...))
}

func (l *ledger) find(payload string) *entry {
	i := slices.IndexFunc(l.entries, func(e *entry) bool { return e.payload == payload })
	if i < 0 {
		return nil
	}
	return l.entries[i]
}

// expect enters a message that is about to be sent.
func (l *ledger) expect(o order, failures int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = append(l.entries, &entry{order: o, state: expected, failures: failures, arrived: true})
}

// restore enters a letter that is about to be imported, if it is one that was purged.
func (l *ledger) restore(payload string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.find(payload)
	if e == nil || e.state != purged {
		return false
	}
	e.state, e.arrived = dead, true
	return true
}

// deliver enters a call of the handler, and returns the cause for which it must fail, if any.
func (l *ledger) deliver(payload string) (cause string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.find(payload)
	switch {
	case e == nil:
		l.fault("misrouted: the handler was given %s", payload)
		return ""
	case e.state == dead:
		e.redeliveries++
	case e.state != expected:
		l.fault("doubled: the handler was given %s, which was %s", payload, e.state)
		return ""
	}
	if e.failures == 0 {
		e.state = handled
		return ""
	}
	e.state = dead
	e.failures--
	l.failed++
	return e.cause
}

func (l *ledger) noteWritten() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.written++
}

// fixAll lets every later delivery succeed.
func (l *ledger) fixAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.entries {
		e.failures = 0
	}
}

// deadLetters returns those that the last audit found.
func (l *ledger) deadLetters() []entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	var found []entry
	for _, e := range l.entries {
		if e.wasDead {
			found = append(found, *e)
		}
	}
	return found
}

// hasReceived reports whether the handler has had those messages and, since the
// last audit, so many letters back, and whether each failure's letter is written.
func (l *ledger) hasReceived(payloads []string, redeliveries int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.entries {
		if e.state == expected && slices.Contains(payloads, e.payload) {
			return false
		}
		redeliveries -= e.redeliveries
	}
	return redeliveries <= 0 && l.written >= l.failed
}

func (l *ledger) faultsSoFar() []error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.faults)
}
