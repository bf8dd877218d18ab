package operate

import (
	"context"
	"time"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/internal/archive"
)

// ArchiveTimeout bounds a question to the archive, as the client bounds one to a broker.
const ArchiveTimeout = 30 * time.Second

// Depth counts a consumer's unresolved dead letters. Nil is unknown.
type Depth struct {
	Queued, Archived *int
	// Oldest is the oldest of the letters whose age is known.
	Oldest *time.Time
	// Unclaimed are other consumers with archived letters that are not counted above, and may be this consumer's.
	Unclaimed []archive.Consumer
	// LastSeq rises whenever the archive takes a letter.
	LastSeq archive.Seq
}

// Measure adds what store holds, unless that is nil, to the stats of its queue.
// Take those first: letters move from the queue to the archive, so in the other
// order one could be in neither. The depth is valid beside an error too.
func Measure(ctx context.Context, queue brokers.Stats, store *archive.Store) (Depth, error) {
	d := Depth{Queued: queue.DeadLetters, Archived: new(0)}
	if queue.Oldest != nil && !queue.Oldest.IsZero() {
		d.Oldest = queue.Oldest
	}
	if store == nil {
		return d, nil
	}
	ctx, cancel := context.WithTimeout(ctx, ArchiveTimeout)
	defer cancel()
	summary, err := store.Summary(ctx)
	if err == nil {
		d.Unclaimed, err = store.Unclaimed(ctx)
	}
	if err != nil {
		return Depth{Queued: d.Queued}, err
	}
	d.Archived, d.LastSeq = &summary.Unresolved, summary.Seq
	if !summary.Oldest.IsZero() && (d.Oldest == nil || summary.Oldest.Before(*d.Oldest)) {
		d.Oldest = &summary.Oldest
	}
	return d, nil
}

// UnclaimedLetters counts the letters of d.Unclaimed.
func (d Depth) UnclaimedLetters() (count int) {
	for _, other := range d.Unclaimed {
		count += other.Unresolved
	}
	return count
}

// Total is nil unless both parts are known.
func (d Depth) Total() *int {
	if d.Queued == nil || d.Archived == nil {
		return nil
	}
	return new(d.AtLeast())
}

// AtLeast sums the parts that are known.
func (d Depth) AtLeast() (count int) {
	for _, part := range []*int{d.Queued, d.Archived} {
		if part != nil {
			count += *part
		}
	}
	return count
}
