package kafka

import (
	"cmp"
	"context"
	"fmt"

	"github.com/mulligan/mulligan/brokers/driver"
)

// Under "start: newest" a group begins by committing the end of every partition
// that has no commit. From then on it is like any other: it skips nothing after a
// restart, or in a partition that is added. A commit on the first retry partition,
// which no stock member makes, shows that it has begun.

func startMark(route driver.Route) place { return place{route.RedriveQueue, 0} }

// startingOffsets returns nil for a group that has begun.
func (b *broker) startingOffsets(ctx context.Context, route driver.Route) (map[place]int64, error) {
	logs, mark := b.logs(), startMark(route)
	commits, err := b.coordinatorOf(route.Queue).fetchCommits(ctx, map[string][]int32{mark.topic: {mark.partition}})
	if err != nil || commits[mark].offset != noOffset {
		return nil, err
	}
	sources, err := logs.extents(ctx, route.Topic)
	if err != nil {
		return nil, err
	}
	inlets, err := logs.extents(ctx, mark.topic)
	if err != nil {
		return nil, err
	}
	offsets := map[place]int64{mark: inlets[0].start}
	for _, e := range sources {
		offsets[e.place] = e.end
	}
	return offsets, nil
}

func (s *stream) startPartitions() map[string][]int32 {
	partitions := map[string][]int32{}
	for at := range s.starts {
		partitions[at.topic] = append(partitions[at.topic], at.partition)
	}
	return partitions
}

// warnOfSkipped names the backlog of a group that this consumer had before, which a start at the newest leaves to it.
func (s *stream) warnOfSkipped(ctx context.Context) {
	mark, partitions := startMark(s.route), s.startPartitions()
	// What cannot be listed or fetched goes unsaid, since the start is as the config asks.
	groups, _ := s.broker.listGroups(ctx)
	for _, group := range groups {
		commits, err := group.fetchCommits(ctx, partitions)
		if err != nil || group.group == s.route.Queue || commits[mark].offset == noOffset {
			continue
		}
		var skipped int64
		for at, start := range s.starts {
			if theirs, _ := restore(commits[at]); at != mark && commits[at].offset != noOffset {
				skipped += theirs.unfinishedBetween(0, start)
			}
		}
		if skipped > 0 {
			s.broker.Logger.Warn("start: newest skips messages that the consumer's other group has not finished; keep that running until its backlog is 0",
				"consumer", s.route.Consumer, "other_group", group.group, "skipped", skipped)
		}
	}
}

// awaitStart returns once the first term, and so the start, is committed. Until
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
		return gaveUp(ctx, cmp.Or(s.fault, ctx.Err()))
	}
}

// commitStart does nothing if another member has done it.
func (t *term) commitStart() error {
	s := t.stream
	commits, err := s.member.coordinator.fetchCommits(t.ctx, s.startPartitions())
	if err != nil || commits[startMark(s.route)].offset != noOffset {
		return err
	}
	starts := map[*partition]commit{}
	for at, committed := range commits {
		if committed.offset == noOffset {
			starts[&partition{place: at}] = commit{offset: s.starts[at]}
		}
	}
	if err := t.committer.send(starts); err != nil {
		return fmt.Errorf("commit where group %q starts: %w", s.route.Queue, err)
	}
	return nil
}
