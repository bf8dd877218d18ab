package driver

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/mulligan/mulligan/deadletter"
)

// Controller is a [Broker] that keeps control notes: a few small named values for each
// consumer, which an operator writes and all its processes read. A driver does not look into them.
type Controller interface {
	// ReadNotes must be cheap to repeat, and reflect this broker's own earlier writes.
	ReadNotes(ctx context.Context, route Route) (Notes, error)
	// WriteNotes replaces the notes of those names, and erases those that are nil. A name
	// has up to 32 letters, digits and hyphens. A note lasts for at least [NoteLifetime].
	WriteNotes(ctx context.Context, route Route, notes map[string][]byte) error
}

// The limits on a consumer's notes.
const (
	NoteLifetime = 30 * 24 * time.Hour
	// NotesSize is for all of them together, in bytes.
	NotesSize = 4096
)

// ErrNoNotes is wrapped by the error of a [Controller] whose place for notes does
// not exist, and ErrNotesDenied by that of one which may not use it.
var (
	ErrNoNotes     = errors.New("there is no place for control notes")
	ErrNotesDenied = errors.New("control notes are not permitted")
)

// Notes are one consumer's at one moment.
type Notes struct {
	Values map[string][]byte
	// Changed is closed when they may have changed. If it is nil, they are read again
	// after Poll, which may be set beside an error too.
	Changed <-chan struct{}
	Poll    time.Duration
}

// WaitBrowser is a [Broker] that can show a route's waiting retries.
type WaitBrowser interface {
	// BrowseWaiting begins a scan of the retries that are not yet due. It makes none
	// late, and its cursor is never asked to remove any. With Removing, which stands
	// for a retry-now, it fails if the retries cannot be made to come early at all.
	BrowseWaiting(ctx context.Context, route Route, access deadletter.Access) (Cursor, error)
}

// Returner is a [Cursor] of waiting retries that no consumer can reach until they are sent back.
type Returner interface {
	// Return has the broker deliver them now, each once.
	Return(ctx context.Context, handles []string) error
}

// Hopper is a [Cursor] of waiting retries that pass through the consumer's queue between two hops.
type Hopper interface {
	// UnreadBacklog counts the messages in that queue if nothing reads it, and is otherwise 0.
	UnreadBacklog() int
}

// Hastener is a [Stream] that reads its waiting retries itself.
type Hastener interface {
	// Hasten has those that were stored before the given time delivered now. The subscriber
	// sends back any that should go on waiting. It may run beside any other call, and does no I/O.
	Hasten(storedBefore time.Time)
}

// Pausable is a [Stream] whose deliveries cannot be left unsettled for long.
type Pausable interface {
	// Pause(true) takes back, through [Delivery.Lost], those that have not been decoded, and
	// fetches no more. It may run beside any other call, and does no I/O.
	Pause(paused bool)
}

// PauseChecker is a [Broker] on which a long pause can do harm.
type PauseChecker interface {
	// CheckPause refuses a pause of that length in all, if it is known to lose messages.
	CheckPause(ctx context.Context, route Route, length time.Duration) error
}

// Pause is an operator's order that no process of a consumer begin an attempt.
type Pause struct {
	Since  time.Time `json:"since"`
	Until  time.Time `json:"until"`
	By     string    `json:"by"`
	Reason string    `json:"reason"`
}

// WaitingCursor is a [Cursor] of retries that returns none. One that does embeds it.
type WaitingCursor struct {
	// Count is the cursor's size, and Hidden its shortfall.
	Count  int
	Hidden string
}

// Size implements [Cursor].
func (c *WaitingCursor) Size() int { return c.Count }

// Next implements [Cursor].
func (*WaitingCursor) Next(context.Context) ([]Found, error) { return nil, io.EOF }

// Shortfall implements [Cursor].
func (c *WaitingCursor) Shortfall() string { return c.Hidden }

// Remove implements [Cursor].
func (*WaitingCursor) Remove(context.Context, []string) error { return errors.ErrUnsupported }

// Arrivals implements [Cursor].
func (*WaitingCursor) Arrivals(context.Context) (int, error) { return 0, errors.ErrUnsupported }

// Close implements [Cursor].
func (*WaitingCursor) Close(context.Context) error { return nil }
