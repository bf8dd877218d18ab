package deadletter

import (
	"bytes"
	"slices"
	"strings"
	"time"
)

// Filter chooses letters. One must match every field that is set, and any
// element of a list. The zero Filter matches all.
type Filter struct {
	IDs []string
	// Groups are ids from [Groups].
	Groups  []string
	Reasons []Reason
	Keys    []string
	// Builds are versions of the service, as in [Record.Build].
	Builds []string
	// Error is text within the last error, in any case.
	Error string
	// Contains is text within the payload, exactly.
	Contains string
	// Since and Until bound the time of the last failure: from Since, and before
	// Until. A letter that does not say when it failed matches neither.
	Since, Until time.Time
	// Limit ends a scan after that many matches, if it is above 0.
	Limit int
}

// IsZero reports whether f leaves out nothing.
func (f Filter) IsZero() bool {
	return len(f.IDs)+len(f.Groups)+len(f.Reasons)+len(f.Keys)+len(f.Builds) == 0 &&
		f.Error == "" && f.Contains == "" && f.Since.IsZero() && f.Until.IsZero() && f.Limit <= 0
}

// Match reports whether letter passes every field of f but Limit.
func (f Filter) Match(letter *Letter) bool {
	return anyOf(f.IDs, letter.ID) && anyOf(f.Reasons, letter.Reason) && anyOf(f.Builds, letter.Build) &&
		(len(f.Keys) == 0 || slices.Contains(f.Keys, string(letter.Key))) &&
		(f.Since.IsZero() || !letter.FailedAt.Before(f.Since)) &&
		(f.Until.IsZero() || letter.FailedAt.Before(f.Until) && !letter.FailedAt.IsZero()) &&
		(f.Error == "" || strings.Contains(strings.ToLower(letter.Error), strings.ToLower(f.Error))) &&
		bytes.Contains(letter.Payload, []byte(f.Contains)) &&
		(len(f.Groups) == 0 || slices.Contains(f.Groups, letter.GroupID()))
}

func anyOf[T comparable](wanted []T, value T) bool {
	return len(wanted) == 0 || slices.Contains(wanted, value)
}
