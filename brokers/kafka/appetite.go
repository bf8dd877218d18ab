package kafka

import "time"

const (
	// leastBuffer and mostBuffer bound the bytes that a stream keeps of its source topic.
	leastBuffer, mostBuffer = 2 << 20, 16 << 20
	// bufferSpan covers the wait for an idle fetch to return, and for the next.
	bufferSpan = 250 * time.Millisecond
)

// appetite sizes the buffer of the source topic to what the handlers get through.
type appetite struct {
	since time.Time
	// taken counts the bytes of this span, and lastTaken those of the one before.
	taken, lastTaken int
}

func (a *appetite) take(bytes int, now time.Time) {
	if now.Sub(a.since) >= bufferSpan {
		a.since, a.taken, a.lastTaken = now, 0, a.taken
	}
	a.taken += bytes
}

func (a *appetite) buffer() int { return min(max(a.taken, a.lastTaken, leastBuffer), mostBuffer) }

// fast reports whether the handlers get through so much that copying it would slow them.
func (a *appetite) fast() bool { return a.buffer() >= mostBuffer/2 }
