package scan

import (
	"cmp"
	"slices"
	"sort"

	"github.com/mulligan/mulligan/brokers/kafka/internal/fetch"
)

// span is the offsets from the first up to, and without, the second.
type span [2]int64

// spans is a set of offsets. All its methods but merged and with need it merged.
type spans []span

// merged returns the same set in order, with no two spans touching.
func (s spans) merged() spans {
	slices.SortFunc(s, func(a, b span) int { return cmp.Compare(a[0], b[0]) })
	merged := s[:0]
	for _, next := range s {
		switch last := len(merged) - 1; {
		case next[0] < 0 || next[0] >= next[1]:
		case last >= 0 && next[0] <= merged[last][1]:
			merged[last][1] = max(merged[last][1], next[1])
		default:
			merged = append(merged, next)
		}
	}
	return merged
}

// with adds to the set, and merges it whenever it would have to grow.
func (s spans) with(more spans) spans {
	if len(s)+len(more) > cap(s) {
		s = s.merged()
		s = slices.Grow(s, len(s)+len(more))
	}
	return append(s, more...)
}

// skip returns the first offset, from the given one on, that is not in the set.
func (s spans) skip(offset int64) int64 {
	i := sort.Search(len(s), func(i int) bool { return s[i][1] > offset })
	if i < len(s) && s[i][0] <= offset {
		return s[i][1]
	}
	return offset
}

// outside counts the offsets of r that are not in the set.
func (s spans) outside(r fetch.Range) int {
	count := r.End - r.Start
	for _, next := range s {
		count -= max(min(next[1], r.End)-max(next[0], r.Start), 0)
	}
	return int(count)
}

// covers reports whether every offset of other is in the set.
func (s spans) covers(other spans) bool {
	return !slices.ContainsFunc(other, func(o span) bool { return s.skip(o[0]) < o[1] })
}
