package archive

import (
	"context"
	"slices"
	"time"

	"github.com/mulligan/mulligan/deadletter"
)

// Note says what became of a resolved letter, when, and by whose hand.
type Note struct {
	Resolution Resolution
	At         time.Time
	By         string
}

// noteOn is for entries that are removed together.
func (s *Store) noteOn(entries []deadletter.Entry) Note {
	if len(entries) > 0 && entries[0].Withdrawn {
		return Note{Resolution: Purged, By: s.note.By}
	}
	return s.note
}

// resolve goes by seq and not by id: a redriven letter may have come back
// already, and must then stay open.
func (w *writeTx) resolve(ctx context.Context, seqs []int64, note Note) error {
	for chunk := range slices.Chunk(seqs, lookupSize) {
		where := among(condition{"consumer = ? AND resolved_at IS NULL", []any{w.consumer}}, "seq", chunk, func(seq int64) any { return seq })
		var group string
		err := w.each(ctx, "UPDATE mulligan_letters SET resolved_at = ?, resolution = ?, resolved_by = ? WHERE "+where.text+" RETURNING group_id",
			append([]any{w.now, string(note.Resolution), asBytes(note.By)}, where.args...), []any{&group}, func() error {
				w.closed(group)
				return nil
			})
		if err != nil {
			return err
		}
	}
	return nil
}

// linkEdit ties the resolved letter with the given id to the edit that was sent in its
// place, and stores that as redriven, unless it has failed and come back already.
func (w *writeTx) linkEdit(ctx context.Context, id string, original *deadletter.Entry, by string) error {
	edit := *original.Edit
	edit.Reason, edit.Attempts = original.Reason, original.Attempts
	r, err := newRow(edit)
	if err != nil {
		return err
	}
	_, err = w.exec(ctx, "UPDATE mulligan_letters SET edit_id = ?, resolution = ? WHERE consumer = ? AND id = ? AND resolved_at IS NOT NULL",
		asBytes(r.ID), string(Edited), w.consumer, asBytes(id))
	if err != nil {
		return err
	}
	stored, err := w.existingRows(ctx, w.consumer, []string{r.ID})
	if err != nil || stored[r.ID].stored {
		return err
	}
	w.lastSeq++
	return w.upsert(ctx, [][]any{r.values(w.consumer, w.lastSeq, w.now, &Note{Resolution: Redriven, By: by})})
}
