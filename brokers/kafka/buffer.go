package kafka

import (
	"slices"
	"time"
)

const (
	// leastBuffer and mostBuffer bound the bytes that a stream keeps of its source topic.
	leastBuffer, mostBuffer = 2 << 20, 16 << 20
	// bufferSpan covers the wait for a fetch to return, and for the next.
	bufferSpan = 60 * time.Millisecond
)

// bufferSizer sizes the buffer of the source topic to what the handlers get through.
type bufferSizer struct {
	since time.Time
	// taken counts the bytes of this span, and lastTaken those of the one before.
	taken, lastTaken int
}

func (b *bufferSizer) take(bytes int, now time.Time) {
	if now.Sub(b.since) >= bufferSpan {
		b.since, b.taken, b.lastTaken = now, 0, b.taken
	}
	b.taken += bytes
}

func (b *bufferSizer) buffer() int { return min(max(b.taken, b.lastTaken, leastBuffer), mostBuffer) }

// fast reports whether the handlers get through so much that copying it would slow them.
func (b *bufferSizer) fast() bool { return b.buffer() >= mostBuffer/2 }

// A record's bytes point into the whole response to a fetch, which one record that
// waits long would keep in memory. Copying them out costs a quick handler a tenth
// of its rate, so the records of a fast or flooded consumer may borrow them, up to a limit.
const (
	runBytes, mostRuns = 8 << 20, 5
	// largestBorrower leaves out the records that make memory scarcer than time.
	largestBorrower = 16 << 10
)

// borrowLimiter counts the bytes that records keep in memory by borrowing.
type borrowLimiter []*borrowedRun

// borrowedRun is a stretch of reading, which stays in memory until all its borrowers have finished.
type borrowedRun struct {
	bytes int
	// last has the offset of each partition's last borrower.
	last map[*partition]int64
}

// allow reports whether p's records up to last, which have just been read, may borrow.
// It counts their bytes either way, since they may share a response with some that do.
func (l *borrowLimiter) allow(p *partition, last int64, bytes int, wanted bool) bool {
	if n := len(*l); n == 0 || (*l)[n-1].bytes >= runBytes {
		*l = slices.DeleteFunc(*l, (*borrowedRun).finished)
		if len(*l) == mostRuns {
			return false
		}
		*l = append(*l, &borrowedRun{last: map[*partition]int64{}})
	}
	current := (*l)[len(*l)-1]
	current.bytes += bytes
	if wanted {
		current.last[p] = last
	}
	return wanted
}

func (r *borrowedRun) finished() bool {
	for p, last := range r.last {
		if p.offsets.Next <= last || len(p.offsets.Open) > 0 && p.offsets.Open[0] <= last {
			return false
		}
	}
	return true
}
