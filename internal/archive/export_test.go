package archive

import (
	"context"
	"database/sql"
	"slices"
)

// DB lets a test look behind the archive's back.
func (a *Archive) DB() *sql.DB { return a.db }

// UseDB replaces the connections, which the caller must then close.
func (a *Archive) UseDB(db *sql.DB) { a.db = db }

// OpenLater opens an archive as a release with more migrations would.
func OpenLater(ctx context.Context, url string, create bool, more ...string) (*Archive, error) {
	all := slices.Clone(migrations)
	for _, sql := range more {
		all = append(all, migration{sql: sql})
	}
	return open(ctx, url, create, all)
}
