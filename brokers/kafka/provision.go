package kafka

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/internal/wait"
)

func (b *broker) PrepareTopic(ctx context.Context, topic string) error {
	if err := checkTopic(topic); err != nil {
		return err
	}
	s, err := b.survey(ctx, topic)
	if err != nil || len(s.missing) == 0 {
		return err
	}
	return b.create(ctx, site{survey: s}, blueprint{name: topic, role: holdsMessages})
}

func (b *broker) Prepare(ctx context.Context, route driver.Route) error {
	topics := b.blueprints(route)
	if !b.Provision {
		topics = slices.DeleteFunc(topics, blueprint.optional)
	} else if err := b.PrepareTopic(ctx, route.Topic); err != nil {
		return err
	}
	s, err := b.survey(ctx, namesOf(topics)...)
	if err != nil || len(s.missing) == 0 {
		return err
	}
	if !b.Provision {
		return missingTopics(s.missing...)
	}
	source, err := b.admin.settings(ctx, route.Topic)
	if err != nil {
		return err
	}
	topics = slices.DeleteFunc(topics, func(t blueprint) bool { return !slices.Contains(s.missing, t.name) })
	return b.create(ctx, site{s, route.Topic, source}, topics...)
}

// create returns once the new topics can be used, which is a moment after the
// cluster says that it has created them.
func (b *broker) create(ctx context.Context, at site, topics ...blueprint) error {
	details := map[string]*sarama.TopicDetail{}
	for _, t := range topics {
		details[t.name] = b.detail(t, at)
	}
	if err := b.admin.create(ctx, details); err != nil {
		return err
	}
	for {
		s, err := b.survey(ctx, namesOf(topics)...)
		if err != nil || len(s.missing) == 0 && !s.leaderless {
			return err
		}
		if !wait.Sleep(ctx, 20*time.Millisecond) {
			return fmt.Errorf("wait for the new topics %q: %w", namesOf(topics), ctx.Err())
		}
	}
}
