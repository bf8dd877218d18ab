package kafka

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/driver"
)

// marksTopic names the compacted companion of a dead-letter topic. Kafka cannot
// delete one record, so a letter is removed by a mark there.
func marksTopic(deadLetterTopic string) string { return deadLetterTopic + "-resolved" }

// mark says that some letters of one partition are resolved. Its record's key
// is random, so that compaction removes it only for a tombstone.
type mark struct {
	Version int `json:"v"`
	// TopicID keeps a mark from hiding the letters of a topic that has been made again.
	TopicID   string `json:"topic_id"`
	Partition int32  `json:"partition"`
	Spans     spans  `json:"spans"`
}

const (
	spansPerMark = 1000
	// mergeAbove is how many marks may stand before they are merged. Every command
	// reads them all, and they last as long as their letters, which may be for ever.
	mergeAbove = 1000
)

// prepareMarks makes sure that letters of topic can be marked. It returns a
// survey of both topics.
func (b *broker) prepareMarks(ctx context.Context, topic string) (survey, error) {
	s, err := b.surveyLetters(ctx, topic)
	if err != nil {
		return survey{}, err
	}
	if s.ids[topic] == "" {
		return survey{}, fmt.Errorf("topic %q has no id, without which a removal could hide the letters of a later topic of that name: "+
			"use Kafka 2.8 or later, and leave sarama's Version at 2.8 or later", topic)
	}
	if !slices.Contains(s.missing, marksTopic(topic)) {
		return s, b.checkMarksLast(ctx, marksTopic(topic), s)
	}
	if !b.Provision {
		return survey{}, driver.Missing(fmt.Sprintf("compacted topic %q, which notes the letters that are removed", marksTopic(topic)))
	}
	if err := b.create(ctx, site{survey: s}, marksBlueprint(topic)); err != nil {
		return survey{}, err
	}
	return b.surveyLetters(ctx, topic)
}

func (b *broker) checkMarksLast(ctx context.Context, topic string, s survey) error {
	own, err := b.settingsIfAllowed(ctx, topic, s)
	if err != nil || !own.expires() {
		return err
	}
	return fmt.Errorf("topic %q, which notes the letters that are removed, deletes old records, so those letters would come back: run %s",
		topic, b.tools().set(topic, cleanupSetting, "compact"))
}

// marksFor returns the records that resolve the given offsets.
func (sh *shelf) marksFor(resolved map[int32]spans) (records []*sarama.ProducerMessage) {
	for partition, all := range resolved {
		for some := range slices.Chunk(all.merged(), spansPerMark) {
			value, _ := json.Marshal(mark{Version: 1, TopicID: sh.topicID, Partition: partition, Spans: some}) // numbers and text
			records = append(records, &sarama.ProducerMessage{
				Topic: marksTopic(sh.topic), Key: sarama.StringEncoder(rand.Text()), Value: sarama.ByteEncoder(value),
			})
		}
	}
	return records
}

// pruneMarks deletes the marks whose letters are gone, and replaces many marks by few.
func (l *logReader) pruneMarks(ctx context.Context, sh *shelf) error {
	var obsolete, current []string
	var resolved map[int32]spans
	err := sh.marks.read(ctx, l, func(seen *marksSeen) {
		obsolete, current = seen.sortKeys(sh)
		resolved = seen.resolvedIn(sh)
	})
	if err != nil {
		return err
	}
	if len(current) > mergeAbove {
		if merged := sh.marksFor(resolved); len(merged) < len(current)/2 {
			// The old marks may go only once these are stored.
			if err := l.broker.writeMarks(ctx, sh.topic, merged...); err != nil {
				return err
			}
			obsolete = append(obsolete, current...)
		}
	}
	for keys := range slices.Chunk(obsolete, 5000) {
		tombstones := make([]*sarama.ProducerMessage, len(keys))
		for i, key := range keys {
			tombstones[i] = &sarama.ProducerMessage{Topic: marksTopic(sh.topic), Key: sarama.StringEncoder(key)}
		}
		if err := l.broker.writeMarks(ctx, sh.topic, tombstones...); err != nil {
			return err
		}
	}
	return nil
}

func (b *broker) writeMarks(ctx context.Context, deadLetterTopic string, records ...*sarama.ProducerMessage) error {
	if err := cmp.Or(b.producers.send(ctx, marksTopic(deadLetterTopic), records...)...); err != nil {
		return fmt.Errorf("write to the topic that notes removed letters: %w", err)
	}
	return nil
}
