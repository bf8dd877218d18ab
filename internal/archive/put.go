package archive

import (
	"context"
	"database/sql"
	"slices"
	"strings"

	"github.com/mulligan/mulligan/deadletter"
)

// lookupSize is how many values go into one IN list.
const lookupSize = 200

// existingRow is the row that an id has already.
type existingRow struct {
	group            string
	seq, digest      int64
	resolvedAt       int64
	redrives         int
	resolved, stored bool
	content          func() deadletter.Fingerprint
}

// put stores rows, as resolved if there is a note. It changes the id of any whose
// own is taken.
func (w *writeTx) put(ctx context.Context, rows []row, note *Note) error {
	ids := make([]string, len(rows))
	for i := range rows {
		ids[i] = rows[i].ID
	}
	existing, err := w.existingRows(ctx, w.consumer, ids)
	if err != nil {
		return err
	}
	// latest has one row for each id, since one statement cannot write a row twice.
	latest := map[string][]any{}
	for i := range rows {
		if ids[i], err = w.idFor(ctx, w.consumer, existing, rows[i].Letter); err != nil {
			return err
		}
		if ids[i] != rows[i].ID {
			rows[i].ID = ids[i]
			if rows[i], err = newRow(*rows[i].Letter); err != nil {
				return err
			}
		}
		r, old := rows[i], existing[ids[i]]
		open := old.stored && !old.resolved
		if open && (old.redrives > r.Redrives || r.repeats(old) && note == nil) {
			continue
		}
		if open {
			w.closed(old.group)
		}
		if old.digest != r.digest || note == nil {
			w.arrived(r)
		}
		w.lastSeq++
		if note == nil {
			w.opened(r)
		}
		existing[r.ID] = existingRow{group: r.group, digest: r.digest, redrives: r.Redrives, resolved: note != nil, stored: true, content: r.Fingerprint}
		latest[r.ID] = r.values(w.consumer, w.lastSeq, w.now, note)
	}
	var values [][]any
	for _, id := range ids {
		if v, ok := latest[id]; ok {
			values = append(values, v)
			delete(latest, id)
		}
	}
	return w.upsert(ctx, values)
}

// idFor returns the id under which letter is, or would be, stored. existing has
// the row of its own id, and gains that of the other.
func (e executor) idFor(ctx context.Context, consumer string, existing map[string]existingRow, letter *deadletter.Letter) (string, error) {
	id := storedID(letter.ID)
	if old := existing[id]; !old.stored || old.content() == letter.Fingerprint() {
		return id, nil
	}
	id = secondID(letter)
	if _, known := existing[id]; known {
		return id, nil
	}
	found, err := e.existingRows(ctx, consumer, []string{id})
	existing[id] = found[id]
	return id, err
}

// secondID is for a letter whose own id a different message has.
func secondID(letter *deadletter.Letter) string { return storedID(letter.SecondID()) }

func (e executor) existingRows(ctx context.Context, consumer string, ids []string) (map[string]existingRow, error) {
	found := make(map[string]existingRow, len(ids))
	for chunk := range slices.Chunk(ids, lookupSize) {
		where := among(condition{"consumer = ?", []any{consumer}}, "id", chunk, asBytes)
		var id string
		var envelope, payload []byte
		old := existingRow{stored: true}
		err := e.each(ctx, "SELECT id, group_id, seq, digest, redrives, resolved_at IS NOT NULL, coalesce(resolved_at, 0), letter, payload FROM mulligan_letters WHERE "+where.text,
			where.args, []any{&id, &old.group, &old.seq, &old.digest, &old.redrives, &old.resolved, &old.resolvedAt, &envelope, &payload}, func() error {
				letter, _ := restore(envelope, payload) // a row that has been altered is not this letter's
				content := letter.Fingerprint()
				old.content = func() deadletter.Fingerprint { return content }
				found[id] = old
				return nil
			})
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

func (e executor) upsert(ctx context.Context, rows [][]any) (err error) {
	if e.embedded {
		// The transaction ends with ctx, and watching it for each row as well is slow.
		ctx = context.WithoutCancel(ctx)
	}
	var statement *sql.Stmt // closed with the transaction
	preparedFor := 0
	for chunk := range slices.Chunk(rows, e.rowsPerInsert) {
		if len(chunk) != preparedFor {
			if statement, err = e.on.PrepareContext(ctx, e.bind(upsertOf(len(chunk)))); err != nil {
				return err
			}
			preparedFor = len(chunk)
		}
		if _, err := statement.ExecContext(ctx, slices.Concat(chunk...)...); err != nil {
			return err
		}
	}
	return nil
}

func upsertOf(rows int) string {
	var changes []string
	for _, column := range strings.Split(letterColumns, ", ")[2:] {
		changes = append(changes, column+" = excluded."+column)
	}
	return "INSERT INTO mulligan_letters (" + letterColumns + ") VALUES " + strings.Join(slices.Repeat([]string{placeholders(columnCount)}, rows), ", ") +
		" ON CONFLICT (consumer, id) DO UPDATE SET " + strings.Join(changes, ", ")
}
