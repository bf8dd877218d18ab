package serve

import (
	"time"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/internal/archive"
	"github.com/mulligan/mulligan/internal/operate"
)

const (
	// countLag is how old a count may be on SQS, which always has a retention.
	countLag = time.Minute
	// archiveGrace is how long letters may wait for an archive that takes none, and still count as safe.
	archiveGrace = 2 * countLag
)

// expiryStatus is what a run of measurements says of a dead-letter queue.
type expiryStatus struct {
	// retention is 0 where the broker keeps letters for ever.
	retention time.Duration
	// empty is set once a count of zero has been confirmed.
	empty bool
	// expiresAt is the earliest that a letter can expire. It is nil while none is in danger.
	expiresAt *time.Time
	// expiring is set when that is near enough for an alert.
	expiring bool
	// lostAt is when letters last left the queue that may have expired, or zero.
	lostAt time.Time
}

// expiryWatch works out when a queue's letters may expire. A measurement reads
// no letter, so where the broker tells no ages it goes by when the queue was last empty.
type expiryWatch struct {
	poll, after time.Duration
	expiryStatus

	// queued and oldest are from the last measurement that had a count.
	queued int
	oldest *time.Time
	// zeroSince is when a run of zeros began, and emptyAt when the last confirmed one was true.
	zeroSince, emptyAt time.Time
	// waitingSince is when the archive last took a letter, or had none to take.
	waitingSince time.Time
	lastSeq      archive.Seq
}

// observe takes archiving to say that there is an archive, with no known fault.
func (w *expiryWatch) observe(stats brokers.Stats, depth operate.Depth, archiving bool) expiryStatus {
	now := time.Now()
	if w.waitingSince.IsZero() || depth.LastSeq > w.lastSeq || w.queued == 0 {
		w.waitingSince = now
	}
	w.lastSeq = max(w.lastSeq, depth.LastSeq)
	if stats.DeadLetters != nil {
		w.retention = stats.Retention
	}
	safe := w.retention == 0 || archiving && now.Sub(w.waitingSince) < min(archiveGrace, w.retention/2)

	if stats.DeadLetters != nil {
		if !safe && w.someLeft(stats) && !now.Before(w.earliestExpiry()) {
			w.lostAt = now
		}
		w.queued, w.oldest = *stats.DeadLetters, stats.Oldest
	}
	w.confirmZero(stats.DeadLetters, now)

	w.expiresAt, w.expiring = nil, false
	if !safe && w.queued > 0 {
		w.expiresAt = new(w.earliestExpiry())
		w.expiring = w.expiresAt.Sub(now) <= w.retention/4+w.poll
	}
	return w.expiryStatus
}

func (w *expiryWatch) someLeft(stats brokers.Stats) bool {
	return *stats.DeadLetters < w.queued || w.oldest != nil && stats.Oldest != nil && stats.Oldest.After(*w.oldest)
}

// earliestExpiry is long past if the queue has not been seen empty, since its letters may be of any age.
func (w *expiryWatch) earliestExpiry() time.Time {
	if w.oldest != nil && !w.oldest.IsZero() {
		return w.oldest.Add(w.retention)
	}
	// A letter that SQS moves keeps the age that it had in its first queue. A third of
	// 14 days allows for the 4 days that such a queue keeps a message by default.
	return w.emptyAt.Add(w.retention - w.retention/3)
}

// confirmZero believes the second zero in a row or, where a count can lag, a run that outlasts the lag.
func (w *expiryWatch) confirmZero(count *int, now time.Time) {
	var lag time.Duration
	if w.retention > 0 {
		lag = countLag
	}
	w.empty = false
	switch {
	case count == nil || *count > 0:
		w.zeroSince = time.Time{}
	case w.zeroSince.IsZero():
		w.zeroSince = now
	case now.Sub(w.zeroSince) >= min(lag, w.after):
		w.empty, w.emptyAt = true, now.Add(-lag)
	}
}
