package faulttest

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// An event is what an entry says has happened.
type event string

const (
	// offered comes before a publish, and confirmed after one that returned nil.
	offered   event = "offered"
	confirmed event = "confirmed"
	// began comes before a handler's work, and one of the next three after it.
	began       event = "began"
	handled     event = "handled"
	failed      event = "failed"
	interrupted event = "interrupted"
	// skipped says that the inbox had the message's key, and left the counter alone.
	skipped event = "skipped"
	// scheduled says that the broker has confirmed the retry of a failed attempt.
	scheduled event = "scheduled"
	// deadLettered says that a copy was found in the dead-letter queue, or was redriven from it.
	deadLettered event = "dead-lettered"
	// hastened is of no one message: an operator is about to make due the retries of all that have failed so far.
	hastened event = "hastened"
)

// A behaviour is how a message's handler treats it.
type behaviour string

const (
	healthy   behaviour = "healthy"
	flaky     behaviour = "flaky"     // fails every attempt but the last
	poison    behaviour = "poison"    // fails every attempt
	permanent behaviour = "permanent" // fails with a permanent error
	hanging   behaviour = "hanging"   // never returns from its first attempt
)

// An entry is one line of the ledger. No text in it has a space.
type entry struct {
	at    time.Time
	event event
	// id grows in the order in which one key's messages are published.
	id int
	// key and behaviour belong to offered.
	key       string
	behaviour behaviour
	// consumer is empty in a publisher's entries.
	consumer string
	attempt  int
}

func (e entry) String() string {
	return fmt.Sprintf("%d %s %d %s %s %s %d", e.at.UnixNano(), e.event, e.id, e.key, e.behaviour, e.consumer, e.attempt)
}

func parseEntry(line string) (entry, error) {
	if f := strings.Split(line, " "); len(f) == 7 {
		at, atErr := strconv.ParseInt(f[0], 10, 64)
		id, idErr := strconv.Atoi(f[2])
		attempt, attemptErr := strconv.Atoi(f[6])
		if atErr == nil && idErr == nil && attemptErr == nil {
			return entry{at: time.Unix(0, at), event: event(f[1]), id: id, key: f[3], behaviour: behaviour(f[4]), consumer: f[5], attempt: attempt}, nil
		}
	}
	return entry{}, fmt.Errorf("%q is not an entry", line)
}
