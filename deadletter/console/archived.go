package console

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/archive"
)

var errDiverged = refuse(http.StatusConflict, "That page is out of date",
	"Its letters have changed, or the archive has been restored or replaced, so it may now stand for others. Nothing was done: open the list again.")

// archived is the archive as a source: each consumer's store. It walks no letters to draw a page.
type archived map[string]*archive.Store

// view returns the letters that q is about, as of its mark or else of now.
func (a archived) view(ctx context.Context, q query) (_ *archive.Store, from extent, err error) {
	var at archive.Checkpoint
	if q.mark == "" {
		at, err = a[q.Consumer].Checkpoint(ctx)
	} else {
		at, err = a[q.Consumer].Resume(ctx, q.mark)
	}
	if errors.Is(err, archive.ErrDiverged) {
		err = errDiverged
	}
	return a.matching(q).AsOf(at.Mark), extent{Mark: at.String()}, err
}

func (a archived) matching(q query) *archive.Store {
	store := a[q.Consumer].Where(deadletter.Filter{IDs: q.refs})
	for _, filter := range q.filters {
		store = store.Where(filter)
	}
	return store
}

func (a archived) glance(ctx context.Context, consumer string, w window) (g glance, err error) {
	store := a[consumer]
	if g.Summary, err = store.Summary(ctx); err != nil {
		return glance{}, err
	}
	if g.strays, err = store.Strays(ctx); err != nil {
		return glance{}, err
	}
	if g.arrivals, err = store.Arrivals(ctx, w.from, w.step, w.bars); err != nil {
		return glance{}, err
	}
	return g, nil
}

func (a archived) groups(ctx context.Context, consumer string) (g grouping, err error) {
	// The mark comes first, so that it covers no letter that the groups do not count.
	at, err := a[consumer].Checkpoint(ctx)
	if err != nil {
		return g, err
	}
	g.Mark, g.Letters = at.String(), at.Unresolved
	g.Groups, g.Total, err = a[consumer].Groups(ctx, maxGroups)
	return g, err
}

func (a archived) list(ctx context.Context, q query) (l listing, err error) {
	var page archive.Page
	if q.Resolved {
		l.Count, page, err = listResolved(ctx, a.matching(q), q.next)
	} else {
		var store *archive.Store
		if store, l.extent, err = a.view(ctx, q); err != nil {
			return l, err
		}
		l.Count, page, err = listUnresolved(ctx, store, q.next)
	}
	if errors.Is(err, archive.ErrBadPage) {
		err = errNoPage
	}
	for _, item := range page.Items {
		l.Rows = append(l.Rows, rowOf(item))
	}
	l.Next = page.Next
	return l, err
}

func listResolved(ctx context.Context, store *archive.Store, next string) (count int, page archive.Page, err error) {
	if count, err = store.CountResolved(ctx); count > 0 {
		page, err = store.Resolved(ctx, next, pageSize)
	}
	return count, page, err
}

func listUnresolved(ctx context.Context, store *archive.Store, next string) (count int, page archive.Page, err error) {
	summary, err := store.Summary(ctx)
	if err == nil && summary.Unresolved > 0 {
		page, err = store.Page(ctx, next, pageSize)
	}
	return summary.Unresolved, page, err
}

// rowOf names a letter by its id, which no other in the archive has.
func rowOf(item archive.Item) row { return row{Item: item, Ref: item.ID} }

func (a archived) get(ctx context.Context, q query) (row, extent, error) {
	store, from, err := a.view(ctx, q)
	if err != nil {
		return row{}, from, err
	}
	found, err := a.find(ctx, q.Consumer, cmp.Or(q.Get("letter"), q.Get("id")))
	if err != nil {
		return row{}, from, err
	}
	if found == nil {
		return row{}, from, errNoLetter
	}
	if q.mark != "" {
		if still, err := store.Summary(ctx); err != nil || still.Unresolved == 0 {
			return row{}, from, cmp.Or(err, errOutdated)
		}
	}
	return *found, from, nil
}

func (a archived) relatives(ctx context.Context, consumer string, letter row) (original, edit *row, err error) {
	if original, err = a.find(ctx, consumer, letter.EditOf); err != nil {
		return nil, nil, err
	}
	edit, err = a.find(ctx, consumer, letter.EditID)
	return original, edit, err
}

// find returns nil if the archive has no letter with that id.
func (a archived) find(ctx context.Context, consumer, id string) (*row, error) {
	if id == "" {
		return nil, nil
	}
	item, err := a[consumer].Get(ctx, id)
	if errors.Is(err, archive.ErrNotFound) {
		return nil, nil
	}
	return new(rowOf(item)), err
}

func (a archived) shown(ctx context.Context, q query) (deadletter.Store, error) {
	store, _, err := a.view(ctx, q)
	return store, err
}

func (a archived) change(ctx context.Context, q query, note archive.Note, act func(deadletter.Store) error) error {
	store, _, err := a.view(ctx, q)
	if err != nil {
		return err
	}
	return act(store.Noting(note.Resolution, note.By))
}

func (archived) extentOf(q query) extent { return extent{Mark: q.mark} }

func (archived) betweenScans(_ context.Context, _ string, use func() error) error { return use() }

func (archived) refresh(string) {}
