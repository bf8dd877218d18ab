package kafka

import "slices"

// A record's bytes point into the whole response to a fetch, which one record that
// waits long would keep in memory. Copying them out costs a quick handler a tenth
// of its rate, so a fast consumer's records may borrow them, up to a limit.
const (
	loanBytes, mostLoans = 8 << 20, 5
	// largestBorrower leaves out the records that make memory scarcer than time.
	largestBorrower = 16 << 10
)

// loans counts the bytes that records keep in memory by borrowing.
type loans []*loan

// loan is a stretch of reading, which stays in memory until all its borrowers have finished.
type loan struct {
	bytes int
	// last has the offset of each partition's last borrower.
	last map[*partition]int64
}

// lend reports whether p's records up to last, which have just been read, may borrow.
// It counts their bytes either way, since they may share a response with some that do.
func (l *loans) lend(p *partition, last int64, bytes int, wanted bool) bool {
	if n := len(*l); n == 0 || (*l)[n-1].bytes >= loanBytes {
		if *l = slices.DeleteFunc(*l, (*loan).repaid); len(*l) == mostLoans {
			return false
		}
		*l = append(*l, &loan{last: map[*partition]int64{}})
	}
	current := (*l)[len(*l)-1]
	current.bytes += bytes
	if wanted {
		current.last[p] = last
	}
	return wanted
}

func (l *loan) repaid() bool {
	for p, last := range l.last {
		if p.offsets.next <= last || len(p.offsets.open) > 0 && p.offsets.open[0] <= last {
			return false
		}
	}
	return true
}
