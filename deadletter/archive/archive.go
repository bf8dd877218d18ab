// Package archive keeps dead letters in SQLite or PostgreSQL, for longer than a
// broker would and where they can be searched. [Archive.Collect] moves them there.
//
// It owns its tables and their migrations, and knows no broker.
package archive

import (
	"context"
	"time"

	"github.com/mulligan/mulligan/deadletter"
	database "github.com/mulligan/mulligan/internal/archive"
)

// Archive is a database of dead letters, in which each belongs to one broker, topic
// and consumer. It is safe for concurrent use, and several services may share it.
type Archive database.Archive

// Open connects to the archive at sqlite:///path/file.db or postgres://…, and
// creates or migrates its tables. No error repeats the URL's password.
func Open(ctx context.Context, url string) (*Archive, error) {
	db, err := database.Open(ctx, url)
	return (*Archive)(db), err
}

// Collect moves the letters that are in a consumer's queue now into the archive,
// and returns how many. Each is committed before it is removed, so a fault loses none.
func (a *Archive) Collect(ctx context.Context, consumer string, queue deadletter.Store) (int, error) {
	result, err := a.database().Store(consumer).Collect(ctx, queue)
	return result.Done, err
}

// StoreOf returns the unresolved letters of the consumer whose queue that is, and
// does no I/O. A redrive or a purge resolves a letter: it stays until it is trimmed,
// with a note that it was removed, and is reopened if it arrives again.
func (a *Archive) StoreOf(queue deadletter.Owned) deadletter.Store {
	return a.database().StoreOf(queue)
}

// Store is like [Archive.StoreOf] for the consumer that this Archive has collected
// for under that name, or else for the only one with that name. Where there are
// several, the store's methods fail.
func (a *Archive) Store(consumer string) deadletter.Store { return a.database().Store(consumer) }

// Trim deletes the letters that were resolved before a time, and returns how many.
// It covers the consumers that this Archive has collected for or changed, and no
// other service's. It never deletes an unresolved letter.
func (a *Archive) Trim(ctx context.Context, before time.Time) (int, error) {
	return a.database().Trim(ctx, before)
}

// Close closes the connections.
func (a *Archive) Close() error { return a.database().Close() }

func (a *Archive) database() *database.Archive { return (*database.Archive)(a) }
