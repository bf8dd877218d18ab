package scan

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
	"github.com/mulligan/mulligan/brokers/kafka/internal/fetch"
	"github.com/mulligan/mulligan/brokers/kafka/internal/topology"
)

// removalLog follows one topic of removals for the life of the broker, so that a poll
// or a lock reads only what is new.
type removalLog struct {
	cluster        *conn.Cluster
	topic, topicID string
	// turn guards the rest.
	turn chan struct{}
	next map[int32]int64
	seen *removalSet
}

// removalSet is what the records of a topic of removals add up to.
type removalSet struct {
	removed map[removalScope]spans
	// keys holds at most mostKeys of the removals that have no tombstone.
	keys       map[string]removalEnd
	lockClaims map[string]string
}

// mostKeys bounds memory, since a slow redrive writes a removal for each letter.
// Later processes delete the rest.
const mostKeys = 50_000

// removalScope has a topic's id or a witness, and never both.
type removalScope struct {
	topicID   string
	witness   witness
	partition int32
}

// removalEnd says that a removal hides no letter from end on.
type removalEnd struct {
	removalScope
	end int64
}

func newRemovalSet() *removalSet {
	return &removalSet{removed: map[removalScope]spans{}, keys: map[string]removalEnd{}, lockClaims: map[string]string{}}
}

// removalLogOf returns nil if the topic of removals does not exist.
func (s *Scanner) removalLogOf(deadLetterTopic string, existing topology.Existing) *removalLog {
	topic := topology.RemovalsTopic(deadLetterTopic)
	if _, exists := existing.Partitions[topic]; !exists {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	log := s.removalLogs[topic]
	// With no id, there is no telling that the topic is still the same one.
	if log == nil || log.topicID != existing.IDs[topic] || log.topicID == "" {
		log = &removalLog{cluster: s.cluster, topic: topic, topicID: existing.IDs[topic], turn: make(chan struct{}, 1), next: map[int32]int64{}, seen: newRemovalSet()}
		s.removalLogs[topic] = log
	}
	return log
}

// read catches up with the topic and calls use, which must copy what it keeps.
func (l *removalLog) read(ctx context.Context, use func(*removalSet)) error {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	ranges, err := fetch.Ranges(ctx, l.cluster, l.topic)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(ranges, func(r fetch.Range) bool { return r.End < l.next[r.Partition] }) {
		l.next, l.seen = map[int32]int64{}, newRemovalSet() // the log has lost its end
	}
	for i, r := range ranges {
		ranges[i].Start = max(r.Start, l.next[r.Partition])
	}
	if err := fetch.ReadAll(ctx, l.cluster, ranges, l.seen.add); err != nil {
		return err
	}
	for _, r := range ranges {
		if r.CutShort {
			return fmt.Errorf("an open transaction hides part of topic %q, which notes the letters that are removed: try again once it has ended", l.topic)
		}
		l.next[r.Partition] = r.End
	}
	use(l.seen)
	return nil
}

func (s *removalSet) add(record *sarama.ConsumerMessage) {
	key := string(record.Key)
	name, isLockNote := strings.CutPrefix(key, lockKeyPrefix)
	switch {
	case isLockNote && record.Value == nil:
		delete(s.lockClaims, name)
	case isLockNote:
		s.lockClaims[name] = string(record.Value)
	case record.Value == nil:
		delete(s.keys, key)
	default:
		s.addRemoval(key, record.Value)
	}
}

func (s *removalSet) addRemoval(key string, value []byte) {
	var entry removal
	// Ignoring a removal shows its letters again, and hides none.
	if json.Unmarshal(value, &entry) != nil {
		return
	}
	at := removalEnd{removalScope: removalScope{partition: entry.Partition}}
	switch {
	case entry.Version == 1 && entry.TopicID != "":
		at.topicID = entry.TopicID
	case entry.Version == 2 && entry.Witness.Hash != "":
		at.witness = entry.Witness
	default:
		return
	}
	for _, span := range entry.Spans {
		at.end = max(at.end, span[1])
	}
	s.removed[at.removalScope] = s.removed[at.removalScope].with(entry.Spans)
	if len(s.keys) < mostKeys {
		s.keys[key] = at
	}
}

// removedIn returns a copy of the spans that are known to hide letters of snap.
func (s *removalSet) removedIn(snap *snapshot) map[int32]spans {
	removed := map[int32]spans{}
	for at, all := range s.removed {
		if applies, _ := snap.applies(at); applies {
			removed[at.partition] = append(removed[at.partition], all...)
		}
	}
	for partition, all := range removed {
		removed[partition] = snap.stillStored(partition, all)
	}
	return removed
}

// unverifiedIn returns a copy of the spans that hide letters of snap if their witnesses are in place.
func (s *removalSet) unverifiedIn(snap *snapshot) map[removalScope]spans {
	unverified := map[removalScope]spans{}
	for at, all := range s.removed {
		if at.topicID != "" {
			continue
		}
		if left := snap.stillStored(at.partition, slices.Clone(all)); len(left) > 0 {
			unverified[at] = left
		}
	}
	return unverified
}

// needsID reports whether a removal may hide letters of snap by a topic's id.
func (s *removalSet) needsID(snap *snapshot) bool {
	for _, at := range s.keys {
		if at.topicID != "" && at.end > snap.startOf(at.partition) {
			return true
		}
	}
	return false
}

// classifyKeys tells the removals whose letters Kafka has deleted from those whose
// letters it has. It leaves out the removals of which neither is known.
func (s *removalSet) classifyKeys(snap *snapshot) (obsolete, current []string) {
	for key, at := range s.keys {
		switch applies, known := snap.applies(at.removalScope); {
		case at.end <= snap.startOf(at.partition), known && !applies:
			obsolete = append(obsolete, key)
		case applies:
			current = append(current, key)
		}
	}
	return obsolete, current
}

func (s *removalSet) countWitnesses(keys []string) int {
	witnessed := map[removalScope]bool{}
	for _, key := range keys {
		if at := s.keys[key].removalScope; at.topicID == "" {
			witnessed[at] = true
		}
	}
	return len(witnessed)
}
