package scan

import (
	"context"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/kafka/internal/fetch"
	"github.com/mulligan/mulligan/deadletter"
)

// Measure counts a route's dead letters, its backlog and its waiting retries.
func (s *Scanner) Measure(ctx context.Context, route driver.Route) (driver.Stats, error) {
	letters, err := s.newCursor(ctx, route.DeadLetterQueue, deadletter.ReadOnly)
	if err != nil {
		return driver.Stats{}, err
	}

	stats := driver.Stats{Retention: letters.retention}
	if err := letters.measure(ctx, &stats); err != nil {
		return driver.Stats{}, err
	}
	if err := measureWork(ctx, s.cluster, route, &stats); err != nil {
		return driver.Stats{}, err
	}
	return stats, nil
}

func (c *cursor) measure(ctx context.Context, stats *driver.Stats) error {
	var letters, hidden int
	for _, r := range c.unread {
		n, err := c.count(ctx, r)
		if err != nil {
			return err
		}
		letters, hidden = letters+n.letters, hidden+n.hidden
		if n.first == nil {
			continue
		}
		// An imported letter is older than its record.
		if at := c.rawOf(n.first).Letter().FailedAt; stats.Oldest == nil || at.Before(*stats.Oldest) {
			stats.Oldest = &at
		}
	}
	if hidden == 0 {
		stats.DeadLetters = &letters
	}
	return nil
}

// letterCount is about the remaining letters of one partition.
type letterCount struct {
	letters int
	// hidden counts the offsets behind an open transaction, which may hold more.
	hidden int
	// first is nil if there are no letters.
	first *sarama.ConsumerMessage
}

// count reads the first letters of r and the last. It counts those between by
// their offsets, unless compaction or transactions may have left some unused.
func (c *cursor) count(ctx context.Context, r fetch.Range) (n letterCount, _ error) {
	removed := c.snapshot.removed[r.Partition]
	end, offsets := r.End, removed.outside(r)
	for readAll := c.compacted; r.Start < r.End; readAll = true {
		letters, err := readRemaining(ctx, c.scanner.cluster, &r, removed)
		if err != nil {
			return letterCount{}, err
		}
		if n.first == nil && len(letters) > 0 {
			n.first = letters[0].ConsumerMessage
		}
		n.letters += len(letters)
		left := removed.outside(r)
		if readAll || left == 0 || r.Transactional || n.letters+left != offsets {
			continue
		}
		last := fetch.Range{TopicPartition: r.TopicPartition, Start: r.End - 1, End: r.End}
		records, err := fetch.Read(ctx, c.scanner.cluster, &last)
		if err != nil {
			return letterCount{}, err
		}
		if len(records) == 1 && !last.Transactional {
			n.letters += left
			break
		}
	}
	n.hidden = removed.outside(fetch.Range{Start: r.End, End: end})
	return n, nil
}
