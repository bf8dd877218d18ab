package scan

import (
	"context"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/kafka/internal/commitlog"
	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
	"github.com/mulligan/mulligan/brokers/kafka/internal/fetch"
	"github.com/mulligan/mulligan/brokers/kafka/internal/group"
	"github.com/mulligan/mulligan/brokers/kafka/internal/topology"
	"github.com/mulligan/mulligan/brokers/kafka/internal/wire"
)

// measureWork sets the backlog and the waiting retries. Any of a route's topics
// may hold both, so a partition that has no leader leaves both unknown.
func measureWork(ctx context.Context, cluster *conn.Cluster, route driver.Route, stats *driver.Stats) error {
	existing, err := describeConsumed(ctx, cluster, route)
	if err != nil || existing.Leaderless {
		return err
	}
	claims := map[string][]int32{}
	for topic, partitions := range existing.Partitions {
		for _, partition := range partitions {
			claims[topic] = append(claims[topic], partition.ID)
		}
	}
	// The commits come before the ends of the logs, so that a healthy one is never past its end.
	commits, err := group.CoordinatorOf(cluster, route.Queue).FetchCommits(ctx, claims)
	if err != nil {
		return err
	}

	skips := route.Start == driver.StartNewest && commits[topology.StartFlag(route)].Offset == commitlog.NoOffset
	var total work
	tiers := topology.TiersByTopic(route)
	for topic := range existing.Partitions {
		tier := tiers[topic]
		ranges, err := fetch.Ranges(ctx, cluster, topic)
		if err != nil {
			return err
		}
		for _, r := range ranges {
			if skips && tier == 0 && commits[r.TopicPartition].Offset == commitlog.NoOffset {
				continue
			}
			left := unfinishedIn(r, commits[r.TopicPartition])
			total.missed += left.missed
			if tier == 0 && left.owned {
				total.inFlight += len(left.open) - left.held
			}
			left.readable = !existing.Allowed[topic].Forbid(sarama.AclOperationRead)
			if tier == 0 {
				err = addSource(ctx, cluster, left, &total)
			} else {
				err = addRetries(ctx, cluster, left, tier, &total)
			}
			if err != nil {
				return err
			}
		}
	}
	stats.InFlight, stats.Waiting, stats.Missed = &total.inFlight, &total.waiting, total.missed
	if !total.backlogHidden {
		stats.Backlog = &total.backlog
	}
	return nil
}

// describeConsumed describes the topics that the route's group reads. Kafka does not say whether
// a hidden topic exists, so one counts as missing unless a member is seen to read it.
func describeConsumed(ctx context.Context, cluster *conn.Cluster, route driver.Route) (topology.Existing, error) {
	existing, err := topology.DescribeConsumed(ctx, cluster, route)
	if err != nil || len(existing.Hidden) == 0 {
		return existing, err
	}
	reads, _, err := group.CoordinatorOf(cluster, route.Queue).TopicsInUse(ctx)
	if inUse := slices.DeleteFunc(existing.Hidden, func(topic string) bool { return !reads[topic] }); len(inUse) > 0 {
		return existing, conn.DeniedOnTopics(sarama.AclOperationDescribe, inUse...)
	}
	return existing, err
}

// work adds up the records that a group has yet to finish.
type work struct {
	backlog, inFlight, waiting, missed int
	// backlogHidden is set where an open transaction keeps the backlog from being counted.
	backlogHidden bool
}

// unfinished is the records of one partition that a group has yet to finish.
// Unlike Kafka's own lag, it leaves out those that are finished above the commit.
type unfinished struct {
	offsets commitlog.Offsets
	// open has the open records that Kafka still stores. It is sorted, and below unread.
	open   []int64
	unread fetch.Range
	// held counts the open records that wait in their place.
	held int
	// missed counts the offsets that Kafka has deleted unfinished.
	missed int
	// readable is false where this user may only describe the topic.
	readable bool
	// owned is set unless the last owner has stopped in good order.
	owned bool
}

func unfinishedIn(r fetch.Range, c commitlog.Commit) unfinished {
	o, owner := commitlog.Restore(c)
	// A member does the same with a commit that points past the log.
	if c.Offset > r.End {
		o = commitlog.Offsets{}
	} else if o.Next > r.End {
		o = commitlog.Offsets{Next: c.Offset}
	}
	gone, _ := slices.BinarySearch(o.Open, r.Start)
	u := unfinished{offsets: o, open: o.Open[gone:], unread: r, owned: !owner.HasStopped()}
	u.unread.Start = max(o.Next, r.Start)
	if c.Offset != commitlog.NoOffset && c.Offset < r.Start {
		u.missed = int(o.UnfinishedBetween(c.Offset, r.Start))
	}
	for offset := range o.Holds {
		if offset >= r.Start {
			u.held++
		}
	}
	return u
}

// from returns the first of them at start or later, or else an offset that is not before the end.
func (u unfinished) from(start int64) int64 {
	if i, _ := slices.BinarySearch(u.open, start); i < len(u.open) {
		return u.open[i]
	}
	return max(start, u.unread.Start)
}

// shortTail is the most offsets of the source that are read only to be counted.
const shortTail = 16

// addSource goes by offsets, but reads a short backlog if it may: the marker that
// ends a transaction would be a backlog of one for ever.
func addSource(ctx context.Context, cluster *conn.Cluster, u unfinished, total *work) error {
	total.backlog += len(u.open) - u.held
	total.waiting += u.held
	offsets := int(u.unread.End - u.unread.Start)
	if offsets > shortTail || !u.readable {
		total.backlog += offsets
		return nil
	}
	tail := []fetch.Range{u.unread}
	err := fetch.ReadAll(ctx, cluster, tail, func(*sarama.ConsumerMessage) { total.backlog++ })
	total.backlogHidden = total.backlogHidden || tail[0].CutShort
	return err
}

// addRetries counts a record that is due, as a redriven letter is at once, as
// backlog. One that is older than its tier is due, and need not be read.
func addRetries(ctx context.Context, cluster *conn.Cluster, u unfinished, tier time.Duration, total *work) error {
	all := fetch.Range{TopicPartition: u.unread.TopicPartition, Start: u.from(0), End: u.unread.End}
	if all.Start == all.End {
		return nil
	}
	now := time.Now()
	overdue, err := fetch.Before(ctx, cluster, all, now.Add(-tier))
	if err != nil {
		return err
	}
	total.backlog += int(u.offsets.UnfinishedBetween(overdue.Start, overdue.End))
	// Only the shortest tier takes redriven letters.
	if tier > topology.ShortestTier || !u.readable {
		total.waiting += int(u.offsets.UnfinishedBetween(overdue.End, all.End))
		return nil
	}
	return addRecent(ctx, cluster, u, overdue.End, now, total)
}

const (
	// Of the records from the last seconds, about this many fetches are read.
	recentFetches   = 8
	recentFetchSize = 256 << 10
	// leastStretch spares a few records from being fetched once for each.
	leastStretch = 64
)

// addRecent reads the records from start on to see which are due. In a flood it
// reads the first of each stretch, and divides the stretch as those are divided.
func addRecent(ctx context.Context, cluster *conn.Cluster, u unfinished, start int64, now time.Time, total *work) error {
	start, end := u.from(start), u.unread.End
	length := max((end-start)/recentFetches+1, leastStretch)
	for ; start < end; start = u.from(start + length) {
		stretch := fetch.Range{TopicPartition: u.unread.TopicPartition, Start: start, End: min(start+length, end), FetchSize: recentFetchSize}
		count := int(u.offsets.UnfinishedBetween(stretch.Start, stretch.End))
		records, err := fetch.Read(ctx, cluster, &stretch)
		if err != nil {
			return err
		}
		var read, due int
		for _, record := range records {
			if u.offsets.Finished(record.Offset) {
				continue
			}
			read++
			if !wire.RetryAt(record).After(now) {
				due++
			}
		}
		ready := count * due / max(read, 1)
		total.backlog += ready
		total.waiting += count - ready
	}
	return nil
}
