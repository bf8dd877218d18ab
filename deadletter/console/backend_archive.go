package console

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/archive"
)

var errDiverged = newProblem(http.StatusConflict, "That page is out of date",
	"Its letters have changed, or the archive has been restored or replaced, so it may now stand for others. Nothing was done: open the list again.")

// archiveBackend is the archive as a backend: each consumer's store. It scans no letters to draw a page.
type archiveBackend map[string]*archive.Store

// view returns the letters that q is about, as of its snapshot or else of now.
func (b archiveBackend) view(ctx context.Context, q query) (_ *archive.Store, from snapshot, err error) {
	var at archive.Checkpoint
	if q.snapshot == "" {
		at, err = b[q.Consumer].Checkpoint(ctx)
	} else {
		at, err = b[q.Consumer].Resume(ctx, q.snapshot)
	}
	if errors.Is(err, archive.ErrDiverged) {
		err = errDiverged
	}
	return b.matching(q).AsOf(at.Seq), snapshot{Token: at.String()}, err
}

func (b archiveBackend) matching(q query) *archive.Store {
	store := b[q.Consumer].Where(deadletter.Filter{IDs: q.refs})
	for _, filter := range q.filters {
		store = store.Where(filter)
	}
	return store
}

func (b archiveBackend) summary(ctx context.Context, consumer string, w window) (sum summary, err error) {
	store := b[consumer]
	if sum.Summary, err = store.Summary(ctx); err != nil {
		return summary{}, err
	}
	if sum.unclaimed, err = store.Unclaimed(ctx); err != nil {
		return summary{}, err
	}
	if sum.arrivals, err = store.Arrivals(ctx, w.from, w.step, w.bars); err != nil {
		return summary{}, err
	}
	return sum, nil
}

func (b archiveBackend) groups(ctx context.Context, consumer string) (g grouping, err error) {
	// The checkpoint comes first, so that it covers no letter that the groups do not count.
	at, err := b[consumer].Checkpoint(ctx)
	if err != nil {
		return g, err
	}
	g.Token, g.Letters = at.String(), at.Unresolved
	g.Groups, g.Total, err = b[consumer].Groups(ctx, maxGroups)
	return g, err
}

func (b archiveBackend) list(ctx context.Context, q query) (l listing, err error) {
	var page archive.Page
	if q.Resolved {
		l.Count, page, err = listResolved(ctx, b.matching(q), q.next)
	} else {
		var store *archive.Store
		if store, l.snapshot, err = b.view(ctx, q); err != nil {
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
	count, err = store.CountResolved(ctx)
	if count > 0 {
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

func (b archiveBackend) get(ctx context.Context, q query) (row, snapshot, error) {
	store, from, err := b.view(ctx, q)
	if err != nil {
		return row{}, from, err
	}
	item, err := b[q.Consumer].Get(ctx, cmp.Or(q.Get("letter"), q.Get("id")))
	if errors.Is(err, archive.ErrNotFound) {
		err = errNoLetter
	}
	if err != nil {
		return row{}, from, err
	}
	if q.snapshot != "" {
		if still, err := store.Summary(ctx); err != nil || still.Unresolved == 0 {
			return row{}, from, cmp.Or(err, errOutdated)
		}
	}
	return rowOf(item), from, nil
}

func (b archiveBackend) relatives(ctx context.Context, consumer string, letter row) (original, edit *row, _ error) {
	before, after, err := b[consumer].Edits(ctx, letter.Item)
	if before != nil {
		original = new(rowOf(*before))
	}
	if after != nil {
		edit = new(rowOf(*after))
	}
	return original, edit, err
}

func (b archiveBackend) shown(ctx context.Context, q query) (deadletter.Store, error) {
	store, _, err := b.view(ctx, q)
	return store, err
}

func (b archiveBackend) change(ctx context.Context, c confirmedChange, by string, apply func(*deadletter.Selection) error) error {
	store, _, err := b.view(ctx, c.letters)
	if err != nil {
		return err
	}
	store = store.Noting(c.verb.action.Resolution(), by)
	var selection *deadletter.Selection
	if c.isEdit() {
		selection, err = deadletter.Select(ctx, store, deadletter.Filter{Limit: 1})
	} else {
		selection, err = deadletter.SelectAll(ctx, store)
	}
	if err != nil {
		return err
	}
	if c.isEdit() && selection.Coverage.Matched == 0 {
		return errOutdated
	}
	return apply(selection)
}

func (b archiveBackend) lend(ctx context.Context, q query, by string, use func(deadletter.Store, deadletter.Filter) error) error {
	store, _, err := b.view(ctx, q)
	if err != nil {
		return err
	}
	return use(store.Noting(archive.Redriven, by), deadletter.Filter{})
}

func (archiveBackend) snapshotOf(q query) snapshot { return snapshot{Token: q.snapshot} }

func (archiveBackend) betweenScans(_ context.Context, _ string, use func() error) error { return use() }

func (archiveBackend) refresh(string) {}
