package scan

import (
	"context"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/kafka/internal/commitlog"
	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
	"github.com/mulligan/mulligan/brokers/kafka/internal/fetch"
	"github.com/mulligan/mulligan/brokers/kafka/internal/group"
	"github.com/mulligan/mulligan/brokers/kafka/internal/wire"
	"github.com/mulligan/mulligan/deadletter"
)

// waitingCursor reads, outside the group, the records that its commits leave unfinished.
type waitingCursor struct {
	driver.WaitingCursor
	cluster *conn.Cluster
	began   time.Time
	unread  []waitingRange
}

type waitingRange struct {
	fetch.Range
	offsets  commitlog.Offsets
	isSource bool
}

// OpenWaiting is [driver.WaitBrowser.BrowseWaiting].
func (s *Scanner) OpenWaiting(ctx context.Context, route driver.Route) (driver.Cursor, error) {
	existing, err := describeConsumed(ctx, s.cluster, route)
	if err != nil {
		return nil, err
	}
	claims := map[string][]int32{}
	var ranges []fetch.Range
	// The ends come before the commits, so that a retry which fails again meanwhile is not there twice.
	for _, topic := range slices.Sorted(maps.Keys(existing.Partitions)) {
		own, err := fetch.Ranges(ctx, s.cluster, topic)
		if err != nil {
			return nil, err
		}
		for _, r := range own {
			ranges, claims[topic] = append(ranges, r), append(claims[topic], r.Partition)
		}
	}
	commits, err := group.CoordinatorOf(s.cluster, route.Queue).FetchCommits(ctx, claims)
	if err != nil {
		return nil, err
	}
	c := &waitingCursor{cluster: s.cluster, began: time.Now()}
	for _, r := range ranges {
		offsets, _ := commitlog.Restore(commits[r.TopicPartition])
		w := waitingRange{Range: r, offsets: offsets, isSource: r.Topic == route.Topic}
		w.Start = w.nextFrom(r.Start)
		if w.isSource {
			c.Count += len(offsets.Holds)
		} else if w.Start < w.End {
			c.Count += int(offsets.UnfinishedBetween(w.Start, w.End))
		}
		c.unread = append(c.unread, w)
	}
	return c, nil
}

// nextFrom returns the first offset, from start on, that may be waiting, or else the end.
func (w *waitingRange) nextFrom(start int64) int64 {
	first, _ := slices.BinarySearch(w.offsets.Open, start)
	for _, offset := range w.offsets.Open[first:] {
		if _, held := w.offsets.Holds[offset]; held || !w.isSource {
			return min(offset, w.End)
		}
	}
	if w.isSource {
		return w.End
	}
	return min(max(start, w.offsets.Next), w.End)
}

func (c *waitingCursor) Next(ctx context.Context) (found []driver.Found, _ error) {
	for len(found) == 0 {
		if len(c.unread) == 0 {
			return nil, io.EOF
		}
		w := &c.unread[0]
		if w.Start = w.nextFrom(w.Start); w.Start == w.End {
			c.unread = c.unread[1:]
			continue
		}
		records, err := fetch.Read(ctx, c.cluster, &w.Range)
		if err != nil {
			return nil, err
		}
		for _, record := range records {
			hold, held := w.offsets.Holds[record.Offset]
			waits := held && hold.Due.After(c.began) || !w.isSource && !w.offsets.Finished(record.Offset) && wire.RetryAt(record).After(c.began)
			if waits {
				raw := deadletter.Raw{Message: wire.ToMessage(record), Record: wire.FailureRecord(record), Identity: wire.IdentityOf(record)}
				found = append(found, driver.Found{Raw: raw, Spent: hold.Spent, Due: hold.Due})
			}
		}
	}
	return found, nil
}
