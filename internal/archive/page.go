package archive

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/mulligan/mulligan/deadletter"
)

// Item is an archived letter.
type Item struct {
	// Letter has, in a [Page], only the first 256 bytes of its payload.
	deadletter.Letter
	PayloadSize int
	ArrivedAt   time.Time
	// Seq is that of this arrival, so [Store.AsOf] leaves out a later one.
	Seq Seq
	// Note is nil for an unresolved letter.
	Note *Note
	// EditID is the id of the letter that was sent in this one's place, with another payload.
	EditID string
}

// Page is some letters, the latest first.
type Page struct {
	Items []Item
	// Next asks for the page that follows, and is empty on the last.
	Next string
}

var (
	// ErrNotFound means that the archive has no letter with that id.
	ErrNotFound = errors.New("the archive has no such letter")
	// ErrBadPage means that a page was asked for with something other than a [Page.Next].
	ErrBadPage = errors.New("there is no such page")
)

// Get returns a whole letter, resolved or not.
func (s *Store) Get(ctx context.Context, id string) (_ Item, err error) {
	if s, err = s.bound(ctx, reading); err != nil {
		return Item{}, err
	}
	items, err := s.items(ctx, "payload", condition{"consumer = ? AND id = ?", []any{s.key, asBytes(id)}}, "")
	if len(items) == 0 && err == nil {
		err = ErrNotFound
	}
	if err != nil {
		return Item{}, err
	}
	item := items[0]
	if item.EditOf != "" {
		// The original may have been given another id on its way in.
		err = s.reader().one(ctx, "SELECT id FROM mulligan_letters WHERE consumer = ? AND edit_id = ?", []any{s.key, asBytes(id)}, &item.EditOf)
	}
	return item, fault("read", err)
}

// Edits returns the letter that item is an edit of, and item's own edit. Each is nil
// if there is none, or it has been trimmed.
func (s *Store) Edits(ctx context.Context, item Item) (original, edit *Item, err error) {
	if original, err = s.getIfAny(ctx, item.EditOf); err != nil {
		return nil, nil, err
	}
	edit, err = s.getIfAny(ctx, item.EditID)
	return original, edit, err
}

func (s *Store) getIfAny(ctx context.Context, id string) (*Item, error) {
	if id == "" {
		return nil, nil
	}
	item, err := s.Get(ctx, id)
	switch {
	case errors.Is(err, ErrNotFound):
		return nil, nil
	case err != nil:
		return nil, err
	default:
		return &item, nil
	}
}

// Page returns up to size unresolved letters, by their last failure. next is
// empty for the first page.
func (s *Store) Page(ctx context.Context, next string, size int) (_ Page, err error) {
	if s, err = s.bound(ctx, reading); err != nil {
		return Page{}, err
	}
	return s.page(ctx, s.unresolved(byTime), "failed_at", next, size, func(last Item) string {
		return fmt.Sprint(row{Letter: &last.Letter}.failedAt(), ":", int64(last.Seq))
	})
}

// Resolved is like [Store.Page] for the resolved letters, by when they were resolved.
func (s *Store) Resolved(ctx context.Context, next string, size int) (_ Page, err error) {
	if s, err = s.bound(ctx, reading); err != nil {
		return Page{}, err
	}
	return s.page(ctx, s.matching("resolved_at IS NOT NULL"), "resolved_at", next, size, func(last Item) string {
		return fmt.Sprint(last.Note.At.UnixMilli(), ":", int64(last.Seq))
	})
}

func (s *Store) page(ctx context.Context, where condition, by, next string, size int, placeOf func(Item) string) (page Page, err error) {
	size = max(size, 1)
	if next != "" {
		var at, seq int64
		if _, err := fmt.Sscanf(next, "%d:%d", &at, &seq); err != nil {
			return Page{}, ErrBadPage
		}
		where = where.and("("+by+", seq) < (?, ?)", at, seq)
	}
	page.Items, err = s.items(ctx, "substr(payload, 1, 256)", where, fmt.Sprintf(" ORDER BY %s DESC, seq DESC LIMIT %d", by, size+1))
	if len(page.Items) > size {
		page.Items, page.Next = page.Items[:size], placeOf(page.Items[size-1])
	}
	return page, err
}

func (s *Store) items(ctx context.Context, payloadPart string, where condition, order string) (items []Item, err error) {
	var item Item
	var envelope, payload, by, editID []byte
	var arrivedAt int64
	var resolvedAt sql.NullInt64
	var resolution sql.NullString
	err = s.reader().each(ctx,
		"SELECT seq, arrived_at, resolved_at, resolution, resolved_by, edit_id, coalesce(length(payload), 0), letter, "+payloadPart+" FROM mulligan_letters WHERE "+where.text+order,
		where.args, []any{&item.Seq, &arrivedAt, &resolvedAt, &resolution, &by, &editID, &item.PayloadSize, &envelope, &payload}, func() (err error) {
			item.ArrivedAt, item.Note = timeOf(arrivedAt), nil
			if resolvedAt.Valid {
				item.Note = &Note{Resolution(resolution.String), timeOf(resolvedAt.Int64), string(by)}
			}
			item.EditID = string(editID)
			item.Letter, err = restore(envelope, payload)
			items = append(items, item)
			return err
		})
	return items, fault("read", err)
}
