package console

import (
	"context"
	"net/http"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/archive"
)

// source is where pages find letters: the archive, or scans of the queues.
type source interface {
	// glance never waits for a broker.
	glance(ctx context.Context, consumer string, w window) (glance, error)
	groups(ctx context.Context, consumer string) (grouping, error)
	list(ctx context.Context, q query) (listing, error)
	// get returns the whole of the letter that q names.
	get(ctx context.Context, q query) (row, extent, error)
	// relatives returns the letter that this one is an edit of, and its own edit. Either may be nil.
	relatives(ctx context.Context, consumer string, letter row) (original, edit *row, err error)
	// shown holds, for reading, the letters that q fixes.
	shown(ctx context.Context, q query) (deadletter.Store, error)
	// change lends act a store of those letters and no others, from which to remove them.
	change(ctx context.Context, q query, note archive.Note, act func(deadletter.Store) error) error
	// betweenScans runs use when no page's scan hides the consumer's letters from it.
	betweenScans(ctx context.Context, consumer string, use func() error) error
	// extentOf says what the page with q's mark was read from, and reads nothing.
	extentOf(q query) extent
	// refresh makes the next page read the consumer's letters anew.
	refresh(consumer string)
}

type glance struct {
	// Summary is of the archive, if there is one.
	archive.Summary
	strays []archive.Consumer
	// scan is the queue's latest, if pages still share it.
	scan *scan
	// arrivals is nil where they are not known.
	arrivals []int
}

// extent says what an answer was read from.
type extent struct {
	// Mark is a checkpoint of the archive, or the name of a scan.
	Mark string
	// Scan is nil for the archive, and for a scan that has been forgotten.
	Scan *scan
}

// maxGroups is how many groups a page shows.
const maxGroups = 100

type grouping struct {
	extent
	Groups []deadletter.Group
	// Total counts the groups, shown or not, and Letters their letters.
	Total, Letters int
}

type listing struct {
	extent
	Rows []row
	// Next asks for the page that follows, and is empty on the last.
	Next string
	// Count is of all pages.
	Count int
}

var (
	errNoLetter    = refuse(http.StatusNotFound, "No such letter", "The archive has none with that id. It may still be in the queue, or have been resolved and trimmed.")
	errManyLetters = badInput("Several letters have this id: open one from the list.")
	errNoPage      = badInput("There is no such page of letters: open the list again.")
	errOutdated    = refuse(http.StatusConflict, "These letters have changed",
		"What you were looking at has been redriven, deleted or replaced since. Nothing was done: open the list again.")
)
