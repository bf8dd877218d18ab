package scan

import (
	"context"
	"fmt"
	"slices"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
	"github.com/mulligan/mulligan/brokers/kafka/internal/fetch"
	"github.com/mulligan/mulligan/brokers/kafka/internal/topology"
)

// snapshot is a dead-letter topic at one moment, with what is removed in it.
type snapshot struct {
	topic string
	// topicID is empty where the cluster tells none.
	topicID string
	ranges  []fetch.Range
	// removals is nil where the topic has none.
	removals *removalLog
	removed  map[int32]spans
	// witnessInPlace says, for the witnesses that could be checked, whether they are in place.
	witnessInPlace map[removalScope]bool
	// lastWitness has the highest of each partition that was found in place.
	lastWitness map[int32]witness
	// needsID says that there are removals which cannot be judged for lack of topicID.
	needsID bool
}

// describeLetters describes a dead-letter topic, which must exist, and its removals.
// Removals that may exist but cannot be described are an error: without them,
// removed letters would show again.
func (s *Scanner) describeLetters(ctx context.Context, topic string) (topology.Existing, error) {
	if err := topology.CheckName(topic); err != nil {
		return topology.Existing{}, err
	}
	topics := []string{topic}
	if !s.leftToRetention(topic) {
		topics = append(topics, topology.RemovalsTopic(topic))
	}
	existing, err := topology.Describe(ctx, s.cluster, topics...)
	if err != nil {
		return topology.Existing{}, err
	}
	if slices.Contains(existing.Missing, topic) {
		return topology.Existing{}, conn.MissingTopics(topic)
	}
	for _, name := range topics {
		if _, described := existing.Partitions[name]; !described && !slices.Contains(existing.Missing, name) {
			return topology.Existing{}, fmt.Errorf("topic %q: %w", name, sarama.ErrLeaderNotAvailable)
		}
	}
	return existing, nil
}

func (s *Scanner) readSnapshot(ctx context.Context, topic string, existing topology.Existing) (*snapshot, error) {
	ranges, err := fetch.Ranges(ctx, s.cluster, topic)
	if err != nil {
		return nil, err
	}
	snap := &snapshot{
		topic: topic, topicID: existing.IDs[topic], ranges: ranges, removals: s.removalLogOf(topic, existing),
		witnessInPlace: map[removalScope]bool{}, lastWitness: map[int32]witness{},
	}
	if snap.removals == nil {
		return snap, nil
	}
	var unverified map[removalScope]spans
	err = snap.removals.read(ctx, func(seen *removalSet) {
		snap.removed, unverified = seen.removedIn(snap), seen.unverifiedIn(snap)
		snap.needsID = snap.topicID == "" && seen.needsID(snap)
	})
	if err != nil {
		return nil, err
	}
	return snap, s.checkWitnesses(ctx, snap, unverified)
}

// applies reports whether removals are about this topic, and not an earlier one of its name.
func (snap *snapshot) applies(at removalScope) (applies, known bool) {
	if at.topicID != "" {
		return at.topicID == snap.topicID, snap.topicID != ""
	}
	applies, known = snap.witnessInPlace[at]
	return applies, known
}

// stillStored merges the spans, in place, and drops those whose letters Kafka has deleted.
func (snap *snapshot) stillStored(partition int32, all spans) spans {
	start := snap.startOf(partition)
	return slices.DeleteFunc(all.merged(), func(s span) bool { return s[1] <= start })
}

// startOf is 0 for a partition that is not known, so that its removals are kept.
func (snap *snapshot) startOf(partition int32) int64 {
	for _, r := range snap.ranges {
		if r.Partition == partition {
			return r.Start
		}
	}
	return 0
}
