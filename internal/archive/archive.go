// Package archive is the database behind deadletter/archive, with the pages,
// counts and notes that only the console and the command line need.
//
// It owns its tables and their migrations, and knows no broker.
package archive

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"

	"github.com/mulligan/mulligan/deadletter"
)

// Archive is a database of dead letters. It is safe for concurrent use, and
// several processes may share it.
type Archive struct {
	db         *sql.DB
	dialect    *dialect
	migrations []migration
	// file is nil for PostgreSQL.
	file *file

	mu sync.Mutex
	// collected has the queues that were collected under their consumer's name alone.
	collected map[deadletter.Owner]deadletter.Owned
	// written has the keys of the consumers that [Archive.Trim] covers.
	written map[string]bool
}

// ErrNotCreated is wrapped by the error of [OpenExisting] where there is no archive yet.
var ErrNotCreated = errors.New("it has not been created yet")

// Open connects to the archive at sqlite:///path/file.db or postgres://…, and
// creates or migrates its tables. No error repeats the URL's password.
func Open(ctx context.Context, url string) (*Archive, error) {
	return open(ctx, url, true, migrations)
}

// OpenExisting is like [Open], but creates and migrates nothing.
func OpenExisting(ctx context.Context, url string) (*Archive, error) {
	return open(ctx, url, false, migrations)
}

func open(ctx context.Context, url string, create bool, migrations []migration) (*Archive, error) {
	a, err := connect(url, create)
	if err != nil {
		return nil, fmt.Errorf("open the archive: %w", err)
	}
	a.migrations = migrations
	if err := a.checkSchema(ctx, create); err != nil {
		return nil, errors.Join(fmt.Errorf("open the archive: %w", err), a.Close())
	}
	return a, nil
}

// Close closes the connections.
func (a *Archive) Close() error { return a.db.Close() }
