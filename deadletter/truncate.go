package deadletter

import (
	"bytes"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

// MaxRecordSize is the most bytes that an encoded record takes.
const MaxRecordSize = 8 << 10

const (
	cutSuffix = "…[cut]"
	// nameLimit is the longest name that any supported broker allows.
	nameLimit = 255
	tagLimit  = 32
	// tallyLimit is the most bytes of a tally that a cut record keeps.
	tallyLimit = 1024
)

// budget says how much of each part of a record to keep: bytes of text, and
// entries of the history.
type budget struct {
	stack, history, historyError, lastError, displaced int
	// details are the origin's withheld headers and all unknown fields.
	details bool
}

// budgets are tried in order. The stack and the middle of the history go
// first, and the last error, which an operator reads first, goes last.
var budgets = []budget{
	{stack: 4096, history: 64, historyError: 4096, lastError: 6144, displaced: 6144, details: true},
	{stack: 3072, history: 24, historyError: 256, lastError: 6144, displaced: 4096, details: true},
	{stack: 2048, history: 10, historyError: 160, lastError: 5632, displaced: 3072, details: true},
	{stack: 2048, history: 10, historyError: 160, lastError: 2048, displaced: 2048, details: true},
	{stack: 512, history: 4, historyError: 80, lastError: 512, displaced: 1024, details: true},
	{history: 2, historyError: 40, lastError: 256, details: true},
	{stack: 2048, history: 10, historyError: 160, lastError: 2048, displaced: 2048},
	{history: 2, historyError: 40, lastError: 256},
}

// Encode returns the record as JSON of at most limit bytes, and never more
// than [MaxRecordSize], cutting what it must and showing where. Where no cut
// is enough it returns the minimal record, which may pass a small limit: the
// names, counts and times, and the start of the error.
func (r Record) Encode(limit int) []byte {
	limit = min(limit, MaxRecordSize)
	if data, ok := r.encodeWithin(limit); ok {
		return data
	}
	for _, b := range budgets {
		if data, ok := r.cutTo(b).encodeWithin(limit); ok {
			return data
		}
	}
	return r.minimal().encode()
}

func (r Record) encodeWithin(limit int) ([]byte, bool) {
	text := len(r.Error) + len(r.Stack) + len(r.Displaced)
	for _, failure := range r.History {
		text += len(failure.Error)
	}
	if text > limit {
		return nil, false
	}
	data := r.encode()
	return data, len(data) <= limit
}

// spareRecords keeps each record that is encoded from being copied to a new place on the heap.
var spareRecords = sync.Pool{New: func() any { return new(Record) }}

func (r Record) encode() []byte {
	spare := spareRecords.Get().(*Record)
	*spare = r
	data := recordObject.Marshal(spare)
	*spare = Record{}
	spareRecords.Put(spare)
	if !bytes.Contains(data, []byte("\xef\xbf")) {
		return data
	}
	// JSON allows these two characters as they are, and SQS does not.
	data = bytes.ReplaceAll(data, []byte("\ufffe"), []byte(`\ufffe`))
	return bytes.ReplaceAll(data, []byte("\uffff"), []byte(`\uffff`))
}

func (r Record) cutTo(b budget) Record {
	r.Truncated = true
	r.Stack = cut(r.Stack, b.stack)
	r.Error = cut(r.Error, b.lastError)
	r.ErrorType = cut(r.ErrorType, nameLimit)
	r.Trace, r.EditOf, r.ImportedFor = cut(r.Trace, nameLimit), cut(r.EditOf, nameLimit), cut(r.ImportedFor, nameLimit)
	r.Displaced = cutDisplaced(r.Displaced, b.displaced)

	r.History = slices.Clone(r.History)
	if excess := len(r.History) - b.history; excess > 0 {
		first := b.history / 2
		r.History = slices.Delete(r.History, first, first+excess)
		r.HistoryOmitted = min(r.HistoryOmitted+excess, countLimit)
	}
	for i := range r.History {
		r.History[i].Error = cut(r.History[i].Error, b.historyError)
		r.History[i].Profile = cut(r.History[i].Profile, nameLimit)
		if !b.details {
			r.History[i].unknown = nil
		}
	}
	if !b.details {
		r.unknown, r.Tally.unknown, r.Origin.unknown, r.Origin.Withheld = nil, nil, nil, nil
		if len(tallyObject.Marshal(&r.Tally)) > tallyLimit {
			r.Tally.ByProfile = nil
		}
	}
	return r
}

func (r Record) minimal() Record {
	r = r.cutTo(budget{lastError: 64})
	r.Origin, r.ReturnTo, r.Host, r.Build, r.ErrorType, r.Trace = Origin{}, "", "", "", "", ""
	r.Run, r.Probe, r.Format = cut(r.Run, tagLimit), Probe(cut(string(r.Probe), tagLimit)), Format(cut(string(r.Format), tagLimit))
	r.ID, r.Reason = cut(r.ID, nameLimit), Reason(cut(string(r.Reason), nameLimit))
	r.Topic, r.Consumer = cut(r.Topic, nameLimit), cut(r.Consumer, nameLimit)
	return r
}

// cutDisplaced shortens another consumer's record so that it can still be parsed.
func cutDisplaced(text string, limit int) string {
	if len(text) > limit && limit > 0 {
		if inner, err := ParseRecord([]byte(text)); err == nil {
			// Cutting each further level once for each budget takes exponential time.
			if inner.Displaced != "" {
				inner.Displaced, inner.Truncated = "", true
			}
			return string(inner.Encode(limit))
		}
	}
	return cut(text, limit)
}

// cut shortens text to at most limit bytes, suffix included, between characters.
func cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	if limit < len(cutSuffix) {
		return ""
	}
	end := limit - len(cutSuffix)
	for end > 0 && !utf8.RuneStart(text[end]) {
		end--
	}
	return strings.TrimSuffix(text[:end], cutSuffix) + cutSuffix
}
