package brokertest

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/deadletter"
)

// kind says what an event tells of.
type kind string

const (
	called       kind = "called"    // a handler began
	succeeded    kind = "succeeded" // it returned nil
	failed       kind = "failed"    // it returned an error
	retried      kind = "retried"   // the OnRetry hook ran
	deadLettered kind = "dead"      // the OnDeadLetter hook ran
	arrived      kind = "arrived"   // a message was read from a dead-letter queue
	died         kind = "died"      // a child process ended
	logLine      kind = "log"
)

// event is one thing that happened. It crosses from a child process as JSON.
type event struct {
	Kind     kind
	At       time.Time
	Consumer string
	// ID is the UUID that the message was published with.
	ID      string
	Attempt int
	// Text is a handler's error or a line of the log.
	Text string

	// Payload and Metadata are copies from before the handler ran.
	Payload  []byte
	Metadata message.Metadata
	// Record is what a hook was given.
	Record deadletter.Record
}

type events []event

// of keeps the events of one message.
func (es events) of(id string) events { return es.where(func(e event) bool { return e.ID == id }) }

// by keeps the events of one consumer.
func (es events) by(consumer string) events {
	return es.where(func(e event) bool { return e.Consumer == consumer })
}

func (es events) where(keep func(event) bool) events {
	return slices.DeleteFunc(slices.Clone(es), func(e event) bool { return !keep(e) })
}

func (es events) attempts() []int { return mapSlice(es, func(e event) int { return e.Attempt }) }
func (es events) ids() []string   { return mapSlice(es, func(e event) string { return e.ID }) }

func mapSlice[From, To any](all []From, field func(From) To) (fields []To) {
	for _, one := range all {
		fields = append(fields, field(one))
	}
	return fields
}

// journal holds a scenario's events, from all its services and processes.
type journal struct {
	mu     sync.Mutex
	events events
	// changed is closed and replaced by each event.
	changed chan struct{}
	// forward, in a child process, sends each event to the parent.
	forward func(event)
}

func newJournal() *journal { return &journal{changed: make(chan struct{})} }

func (j *journal) add(e event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if e.At.IsZero() {
		e.At = time.Now()
	}
	if j.forward != nil {
		j.forward(e)
	}
	j.events = append(j.events, e)
	close(j.changed)
	j.changed = make(chan struct{})
}

// Write takes one line of a client's log.
func (j *journal) Write(line []byte) (int, error) {
	j.add(event{Kind: logLine, Text: strings.TrimSpace(string(line))})
	return len(line), nil
}

func (j *journal) nextChange() <-chan struct{} {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.changed
}

// all returns the events of the given kinds so far, oldest first.
func (j *journal) all(kinds ...kind) (found events) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for i := range j.events {
		if slices.Contains(kinds, j.events[i].Kind) {
			found = append(found, j.events[i])
		}
	}
	return found
}

// logged reports whether one line of the log holds all of parts.
func (j *journal) logged(parts ...string) bool {
	return slices.ContainsFunc(j.all(logLine), func(e event) bool {
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(e.Text, part) })
	})
}

// transcript shows the latest events to a person.
func (j *journal) transcript() string {
	const shown = 150
	j.mu.Lock()
	defer j.mu.Unlock()
	var text strings.Builder
	for _, e := range j.events[max(0, len(j.events)-shown):] {
		fmt.Fprintf(&text, "%8.3fs %-9s ", e.At.Sub(j.events[0].At).Seconds(), e.Kind)
		if e.Kind != logLine {
			fmt.Fprintf(&text, "%s %q attempt %d ", e.Consumer, e.ID, e.Attempt)
		}
		fmt.Fprintf(&text, "%.400s\n", e.Text)
	}
	return text.String()
}
