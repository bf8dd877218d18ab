package console

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/archive"
)

// errForeignMark is for a mark that the archive has not reached. It comes from
// a scan or from another database, and would cover every letter here.
var errForeignMark = refuse(http.StatusConflict, "That page was not of this archive",
	"The console does not know which letters you were looking at. Nothing was done: open the list again.")

// archived is the archive as a source. It walks no letters to draw a page.
type archived struct{ *archive.Archive }

func (a archived) view(q query) *archive.Store {
	store := a.Store(q.Consumer).Where(deadletter.Filter{IDs: q.refs})
	for _, filter := range q.filters {
		store = store.Where(filter)
	}
	if q.mark != 0 {
		return store.AsOf(q.mark)
	}
	return store
}

func (a archived) glance(ctx context.Context, consumer string, w window) (glance, error) {
	summary, err := a.Store(consumer).Summary(ctx)
	if err != nil {
		return glance{}, err
	}
	arrivals, err := a.Store(consumer).Arrivals(ctx, w.from, w.step, w.bars)
	return glance{Summary: summary, arrivals: arrivals}, err
}

func (a archived) groups(ctx context.Context, consumer string) (g grouping, err error) {
	// The mark comes first, so that it covers no letter that the groups do not count.
	summary, err := a.Store(consumer).Summary(ctx)
	if err != nil {
		return g, err
	}
	g.mark, g.Letters = summary.Mark, summary.Unresolved
	g.Groups, g.Total, err = a.Store(consumer).Groups(ctx, maxGroups)
	return g, err
}

func (a archived) list(ctx context.Context, q query) (l listing, err error) {
	store := a.view(q)
	var page archive.Page
	if q.Resolved {
		page, err = store.Resolved(ctx, q.next, pageSize)
		l.Count = len(page.Items)
	} else {
		var summary archive.Summary
		if summary, err = store.Summary(ctx); err != nil {
			return l, err
		}
		if q.mark > summary.Mark {
			return l, errForeignMark
		}
		l.mark, l.Count = cmp.Or(q.mark, summary.Mark), summary.Unresolved
		if l.Count > 0 {
			page, err = store.AsOf(l.mark).Page(ctx, q.next, pageSize)
		}
	}
	if errors.Is(err, archive.ErrBadPage) {
		err = errNoPage
	}
	for _, item := range page.Items {
		l.Rows = append(l.Rows, row{item, item.ID})
	}
	l.Next = page.Next
	return l, err
}

func (a archived) get(ctx context.Context, q query) (row, extent, error) {
	item, err := a.Store(q.Consumer).Get(ctx, cmp.Or(q.Get("letter"), q.Get("id")))
	switch {
	case errors.Is(err, archive.ErrNotFound):
		err = errNoLetter
	case err == nil && q.mark != 0 && (item.Mark > q.mark || item.Note != nil):
		err = errOutdated
	}
	return row{item, item.ID}, extent{mark: item.Mark}, err
}

func (a archived) relatives(ctx context.Context, consumer string, letter row) (original, edit *row, err error) {
	original, err = a.find(ctx, consumer, letter.EditOf)
	return original, nil, err
}

// find returns nil if the archive has no letter with that id.
func (a archived) find(ctx context.Context, consumer, id string) (*row, error) {
	if id == "" {
		return nil, nil
	}
	item, err := a.Store(consumer).Get(ctx, id)
	if errors.Is(err, archive.ErrNotFound) {
		return nil, nil
	}
	return &row{item, item.ID}, err
}

func (a archived) shown(q query) (deadletter.Store, error) { return a.view(q), nil }

func (a archived) change(_ context.Context, q query, note archive.Note, act func(deadletter.Store) error) error {
	return act(a.view(q).Noting(note.Resolution, note.By))
}

func (archived) extentOf(q query) extent { return extent{mark: q.mark} }

func (archived) betweenScans(_ context.Context, _ string, use func() error) error { return use() }

func (archived) refresh(string) {}
