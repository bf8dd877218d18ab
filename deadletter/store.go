package deadletter

import (
	"context"
	"errors"
	"time"
)

// Store holds dead letters. brokers.Client.DeadLetters returns one for a
// consumer's dead-letter queue.
type Store interface {
	// Scan begins a scan of the letters that are present now.
	Scan(ctx context.Context, access Access) (Cursor, error)
	// Add stores letters as they are, and returns once they are safe. It does
	// not keep the slice.
	Add(ctx context.Context, letters []Letter) error
}

// searcher is a [Store] that can skip letters without reading them.
// [Walk] and [Select] make use of it.
type searcher interface {
	Store
	// Search is like Scan, but Next may leave out letters that do not match
	// filter. Size still counts them, and the cursor says after io.EOF how many
	// it left out, with a method Skipped() int.
	Search(ctx context.Context, access Access, filter Filter) (Cursor, error)
}

func search(ctx context.Context, store Store, access Access, filter Filter) (Cursor, error) {
	if s, ok := store.(searcher); ok {
		return s.Search(ctx, access, filter)
	}
	return store.Scan(ctx, access)
}

var (
	// ErrBusy is wrapped by the error of a change that has waited in vain for
	// another, in any process, to end.
	ErrBusy = errors.New("another change to these dead letters is under way")
	// ErrIncomplete is wrapped by the error of a redrive, a purge or an export that
	// ran to its end but missed letters.
	ErrIncomplete = errors.New("some letters were missed")
)

// Access says what a [Cursor] will be used for.
type Access int

const (
	// ReadOnly creates and changes nothing.
	ReadOnly Access = iota
	// Removing makes Scan fail if letters could not be removed, so that a
	// redrive finds that out before it has sent any. A store has one such scan at
	// a time: Scan waits for another to be closed, or fails with [ErrBusy].
	Removing
)

// Cursor is one scan of a [Store]. It never loses or alters a letter, though
// it may hide those that it has returned from other readers until it is closed.
// Remove and Arrivals may run beside Next.
type Cursor interface {
	// Size is the number of letters when the scan began. SQS only estimates it.
	Size() int
	// Next returns some more letters, or [io.EOF].
	Next(ctx context.Context) ([]Entry, error)
	// Shortfall is empty, after io.EOF, if the scan reached every letter. If not
	// it says why, and Next may have more to give once entries have been removed.
	Shortfall() string
	// Remove deletes entries that Next returned, and waits for the confirm.
	Remove(ctx context.Context, entries []Entry) error
	// Arrivals is how many letters have arrived since the scan began.
	Arrivals(ctx context.Context) (int, error)
	// Close gives back the letters that were not removed.
	Close(ctx context.Context) error
}

// Entry is a letter as one [Cursor] found it.
type Entry struct {
	Letter
	// Handle means something to that cursor alone.
	Handle string `json:"-"`
	// Unnamed is set when nothing identifies the letter, so that its ID is made
	// from its content. Once it has gone, another letter may get the same.
	Unnamed bool `json:"-"`
	// Stray is set for a letter that is not the store's consumer's, and says whose
	// it is. Only a redrive that names a destination removes such a letter.
	Stray string `json:"-"`
	// Retained is set where the store goes on keeping a letter that is removed.
	Retained bool `json:"-"`
	// Edit, for [Cursor.Remove], is the edited letter that was sent in this one's place.
	Edit *Letter `json:"-"`
	// Withdrawn, for [Cursor.Remove], marks the failed edits of a redrive, which are purged and not sent.
	Withdrawn bool `json:"-"`
	// Lock, unless it is nil, reports an error once another scan may have begun.
	Lock interface{ Err() error } `json:"-"`
}

// lockErr is the reason not to act on entries of one batch, if there is one.
func lockErr(entries []Entry) error {
	if len(entries) == 0 || entries[0].Lock == nil {
		return nil
	}
	return entries[0].Lock.Err()
}

// Named returns the letter with an ID that no other will ever have.
func (e Entry) Named() Letter {
	if e.Unnamed {
		e.ID = NewID("")
	}
	return e.Letter
}

// closeTimeout is long, because SQS takes its letters back ten at a time.
const closeTimeout = 5 * time.Minute

// closeCursor works after an interrupt too, which is when it matters most.
func closeCursor(ctx context.Context, cursor Cursor) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	return cursor.Close(ctx)
}
