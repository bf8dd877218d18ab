package archive

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/mulligan/mulligan/deadletter"
)

// maxIDSize keeps a forged id within what PostgreSQL can index.
const maxIDSize = 512

// row is a letter on its way into the table.
type row struct {
	*deadletter.Letter
	// envelope is the letter without its payload's bytes.
	envelope       []byte
	group, pattern string
	// digest tells a second copy of one arrival from a new one.
	digest int64
}

func newRows(letters []deadletter.Letter) (rows []row, err error) {
	rows = make([]row, len(letters))
	for i := 0; err == nil && i < len(letters); i++ {
		rows[i], err = newRow(letters[i])
	}
	return rows, err
}

func newRow(letter deadletter.Letter) (row, error) {
	if letter.ID == "" {
		return row{}, errors.New("a letter has no id")
	}
	if !utf8.ValidString(letter.ID) || !utf8.ValidString(string(letter.Reason)) || !utf8.ValidString(letter.Error) {
		// JSON replaces such bytes, and the columns must say what the envelope does.
		text, err := letter.MarshalJSON()
		if err = errors.Join(err, letter.UnmarshalJSON(text)); err != nil {
			return row{}, err
		}
	}
	letter.ID = storedID(letter.ID)
	withoutPayload := letter
	if withoutPayload.Payload != nil {
		withoutPayload.Payload = []byte{}
	}
	envelope, err := withoutPayload.MarshalJSON()
	hash := sha256.New()
	hash.Write(envelope)
	hash.Write(letter.Payload)
	return row{&letter, envelope, letter.GroupID(), letter.Pattern(), int64(binary.BigEndian.Uint64(hash.Sum(nil)))}, err
}

func storedID(id string) string {
	if len(id) > maxIDSize {
		return deadletter.NewID(id)
	}
	return id
}

// repeats reports whether r is known to be a second copy of the arrival in old.
// Another tool's letter can come back from a redrive alike in every byte, and
// to take that for a copy would let the redrive resolve it.
func (r row) repeats(old existingRow) bool { return r.digest == old.digest && r.Format == "" }

func (r row) failedAt() int64 {
	if year := r.FailedAt.UTC().Year(); year <= 1 || year > 9999 { // the record leaves these out
		return never
	}
	return r.FailedAt.UnixMilli()
}

const (
	letterColumns = "consumer, id, seq, resolved_at, resolution, resolved_by, arrived_at, " +
		"failed_at, group_id, redrives, digest, reason, message_key, error_lower, letter, payload"
	columnCount = 16
)

// values follows letterColumns. note is nil for an unresolved letter.
func (r row) values(consumer string, seq, now int64, note *Note) []any {
	var resolvedAt, resolution, by any
	if note != nil {
		resolvedAt, resolution, by = now, string(note.Resolution), asBytes(note.By)
	}
	return []any{
		consumer, asBytes(r.ID), seq, resolvedAt, resolution, by, now,
		r.failedAt(), r.group, int64(r.Redrives), r.digest, asBytes(r.Reason), asBytes(string(r.Key)), asBytes(strings.ToLower(r.Error)), r.envelope, r.Payload,
	}
}

// restore is the inverse of newRow.
func restore(envelope, payload []byte) (letter deadletter.Letter, err error) {
	if err := letter.UnmarshalJSON(envelope); err != nil {
		return letter, fmt.Errorf("a row has been altered: %w", err)
	}
	if len(payload) > 0 {
		letter.Payload = payload
	}
	return letter, nil
}
