package kafka

import (
	"cmp"
	"context"
	"fmt"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/kafka/internal/commitlog"
	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
	"github.com/mulligan/mulligan/brokers/kafka/internal/fetch"
	"github.com/mulligan/mulligan/brokers/kafka/internal/group"
	"github.com/mulligan/mulligan/brokers/kafka/internal/topology"
)

// Under "start: newest" a group begins by committing the end of every partition
// that has no commit. From then on it is like any other: it skips nothing after a
// restart, or in a partition that is added. A commit on topology.StartFlag
// shows that it has begun.

// startingOffsets returns nil for a group that has begun.
func (b *broker) startingOffsets(ctx context.Context, route driver.Route) (map[conn.TopicPartition]int64, error) {
	flag := topology.StartFlag(route)
	commits, err := group.CoordinatorOf(b.cluster, route.Queue).FetchCommits(ctx, map[string][]int32{flag.Topic: {flag.Partition}})
	if err != nil || commits[flag].Offset != commitlog.NoOffset {
		return nil, err
	}
	sources, err := fetch.Ranges(ctx, b.cluster, route.Topic)
	if err != nil {
		return nil, err
	}
	retries, err := fetch.Ranges(ctx, b.cluster, flag.Topic)
	if err != nil {
		return nil, err
	}
	offsets := map[conn.TopicPartition]int64{flag: retries[0].Start}
	for _, r := range sources {
		offsets[r.TopicPartition] = r.End
	}
	return offsets, nil
}

func (s *stream) startPartitions() map[string][]int32 {
	partitions := map[string][]int32{}
	for at := range s.starts {
		partitions[at.Topic] = append(partitions[at.Topic], at.Partition)
	}
	return partitions
}

// warnOfSkipped names the backlog of a group that this consumer had before, which a start at the newest leaves to it.
func (s *stream) warnOfSkipped(ctx context.Context) {
	flag, partitions := topology.StartFlag(s.route), s.startPartitions()
	// What cannot be listed or fetched goes unsaid, since the start is as the config asks.
	others, _ := group.CommitsOfOthers(ctx, s.broker.cluster, s.route.Queue, partitions)
	for name, commits := range others {
		if commits[flag].Offset == commitlog.NoOffset {
			continue
		}
		var skipped int64
		for at, start := range s.starts {
			if theirs, _ := commitlog.Restore(commits[at]); at != flag && commits[at].Offset != commitlog.NoOffset {
				skipped += theirs.UnfinishedBetween(0, start)
			}
		}
		if skipped > 0 {
			s.broker.logger.Warn("start: newest skips messages that the consumer's other group has not finished; keep that running until its backlog is 0",
				"consumer", s.route.Consumer, "other_group", name, "skipped", skipped)
		}
	}
}

// awaitStart returns once the first assignment, and so the start, is committed. Until
// then a stop would move the start, and skip what was published meanwhile.
func (s *stream) awaitStart(ctx context.Context) error {
	select {
	case err := <-s.joining:
		if err == nil {
			return nil
		}
		return cmp.Or(s.refusal(err), fmt.Errorf("start group %q: %w", s.route.Queue, err))
	case <-ctx.Done():
		s.mu.Lock()
		defer s.mu.Unlock()
		return conn.GaveUp(ctx, cmp.Or(s.fault, ctx.Err()))
	}
}

// commitStart does nothing if another member has done it.
func (a *assignment) commitStart() error {
	s := a.stream
	commits, err := s.member.Coordinator.FetchCommits(a.ctx, s.startPartitions())
	if err != nil || commits[topology.StartFlag(s.route)].Offset != commitlog.NoOffset {
		return err
	}
	starts := map[*partition]commitlog.Commit{}
	for at, committed := range commits {
		if committed.Offset == commitlog.NoOffset {
			starts[&partition{TopicPartition: at}] = commitlog.Commit{Offset: s.starts[at]}
		}
	}
	if err := a.committer.send(starts); err != nil {
		return fmt.Errorf("commit where group %q starts: %w", s.route.Queue, err)
	}
	return nil
}
