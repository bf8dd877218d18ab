package scan

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/kafka/internal/topology"
)

// removal says that some letters of one partition are removed. Its record's key
// is random, so that compaction deletes it only for a tombstone.
type removal struct {
	Version int `json:"v"`
	// TopicID, in version 1, keeps a removal from hiding the letters of a topic that
	// has been made again. Witness does so in version 2.
	TopicID   string  `json:"topic_id,omitempty"`
	Witness   witness `json:"witness,omitzero"`
	Partition int32   `json:"partition"`
	Spans     spans   `json:"spans"`
}

const (
	spansPerRemoval = 1000
	// mergeAbove is how many removals may stand before they are merged. Every command
	// reads them all, and they last as long as their letters, which may be for ever.
	mergeAbove = 1000
	// spareWitnesses is how many may stand beyond one for each partition. Each costs every command a fetch.
	spareWitnesses = 8
)

// prepareRemovals makes sure that letters of topic can be removed. It returns
// what exists of that topic and of its removals.
func (s *Scanner) prepareRemovals(ctx context.Context, topic string) (topology.Existing, error) {
	existing, err := s.describeLetters(ctx, topic)
	if err != nil {
		return topology.Existing{}, err
	}
	if !slices.Contains(existing.Missing, topology.RemovalsTopic(topic)) {
		return existing, s.checkRemovalsLast(ctx, topology.RemovalsTopic(topic), existing)
	}
	if err := s.provisioner.ProvisionRemovals(ctx, topic, existing); err != nil {
		return topology.Existing{}, err
	}
	return s.describeLetters(ctx, topic)
}

func (s *Scanner) checkRemovalsLast(ctx context.Context, topic string, existing topology.Existing) error {
	own, err := topology.SettingsIfAllowed(ctx, s.cluster, topic, existing)
	if err != nil || !own.Expires() {
		return err
	}
	return fmt.Errorf("topic %q, which notes the letters that are removed, deletes old records, so those letters would come back: run %s",
		topic, topology.SetCommand(s.cluster, topic, topology.CleanupSetting, "compact"))
}

// checkRemovable refuses to remove letters from a topic with no id where removed letters would be sent twice.
func (c *cursor) checkRemovable() error {
	switch topic := c.snapshot.topic; {
	case c.snapshot.topicID != "":
		return nil
	case c.snapshot.needsID:
		return fmt.Errorf("letters were removed from topic %q by its id, which the cluster does not tell this client, so they would be sent again: "+
			"leave sarama's Version at 2.8 or later or, if topic %q is a copy from another cluster, delete it", topic, topology.RemovalsTopic(topic))
	case c.compacted:
		return fmt.Errorf("topic %q is compacted and has no id, so removed letters could come back: run %s",
			topic, topology.SetCommand(c.scanner.cluster, topic, topology.CleanupSetting, "delete"))
	default:
		return nil
	}
}

// removalsFor returns the records that say again what is known to be removed.
func (snap *snapshot) removalsFor(removed map[int32]spans) (records []*sarama.ProducerMessage) {
	for partition, all := range removed {
		records = append(records, snap.removalsAt(partition, snap.lastWitness[partition], all)...)
	}
	return records
}

// removalsAt returns the records that remove the given offsets. It needs the witness only if the topic has no id.
func (snap *snapshot) removalsAt(partition int32, w witness, offsets spans) (records []*sarama.ProducerMessage) {
	entry := removal{Version: 1, TopicID: snap.topicID, Partition: partition}
	if snap.topicID == "" {
		// A reader that knows no witnesses must pass over this removal.
		entry.Version, entry.Witness = 2, w
	}
	for entry.Spans = range slices.Chunk(offsets.merged(), spansPerRemoval) {
		value, _ := json.Marshal(entry) // numbers and text
		records = append(records, &sarama.ProducerMessage{
			Topic: topology.RemovalsTopic(snap.topic), Key: sarama.StringEncoder(rand.Text()), Value: sarama.ByteEncoder(value),
		})
	}
	return records
}

func (s *Scanner) writeRemovals(ctx context.Context, deadLetterTopic string, records ...*sarama.ProducerMessage) error {
	if err := cmp.Or(s.producer.Send(ctx, topology.RemovalsTopic(deadLetterTopic), records...)...); err != nil {
		return fmt.Errorf("write to the topic that notes removed letters: %w", err)
	}
	return nil
}
