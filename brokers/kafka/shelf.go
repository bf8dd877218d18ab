package kafka

import (
	"context"
	"fmt"
	"slices"

	"github.com/IBM/sarama"
)

// shelf is a dead-letter topic at one moment, with what is resolved in it.
type shelf struct {
	topic, topicID string
	extents        []extent
	// marks is nil where the topic has none.
	marks    *marksLog
	resolved map[int32]spans
}

// surveyLetters describes a dead-letter topic, which must exist, and its marks.
// Marks that may exist but cannot be described are an error: without them,
// removed letters would show again.
func (b *broker) surveyLetters(ctx context.Context, topic string) (survey, error) {
	if err := checkTopic(topic); err != nil {
		return survey{}, err
	}
	topics := []string{topic}
	if !b.expiring[topic] {
		topics = append(topics, marksTopic(topic))
	}
	s, err := b.survey(ctx, topics...)
	if err != nil {
		return survey{}, err
	}
	if slices.Contains(s.missing, topic) {
		return survey{}, missingTopics(topic)
	}
	for _, name := range topics {
		if _, described := s.partitions[name]; !described && !slices.Contains(s.missing, name) {
			return survey{}, fmt.Errorf("topic %q: %w", name, sarama.ErrLeaderNotAvailable)
		}
	}
	return s, nil
}

func (l *logReader) shelf(ctx context.Context, topic string, s survey) (*shelf, error) {
	extents, err := l.extents(ctx, topic)
	if err != nil {
		return nil, err
	}
	sh := &shelf{topic: topic, topicID: s.ids[topic], extents: extents, marks: l.broker.marksOf(topic, s)}
	if sh.marks == nil {
		return sh, nil
	}
	return sh, sh.marks.read(ctx, l, func(seen *marksSeen) { sh.resolved = seen.resolvedIn(sh) })
}

// startOf is 0 for a partition that is not known, so that its marks are kept.
func (sh *shelf) startOf(partition int32) int64 {
	for _, e := range sh.extents {
		if e.partition == partition {
			return e.start
		}
	}
	return 0
}
