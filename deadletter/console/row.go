package console

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/mulligan/mulligan/internal/archive"
)

// row is a letter as a source shows it.
type row struct {
	archive.Item
	// Ref names this letter and no other, in links and forms. An id would not do for
	// a queue, where several letters may have the same one, of any length.
	Ref string
	// Stray says whose the letter is, if it is another consumer's.
	Stray string
}

// pickPrefix starts the name of a letter's checkbox.
const pickPrefix = "pick-"

// Checkbox is a name that only this arrival of this letter has. A browser that
// loads a page again restores its ticks by name, and among equal names by place.
func (r row) Checkbox() string { return pickPrefix + digest(r.Ref, r.Redrives, r.Mark) }

func digest(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%#v", parts))
	return hex.EncodeToString(sum[:12])
}
