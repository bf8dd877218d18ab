package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/IBM/sarama"
	stock "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/brokers/driver"
)

var _ driver.Degradable = (*broker)(nil)

// broker is an open cluster.
type broker struct {
	cluster
	driver.Settings
	marshaler stock.MarshalerUnmarshaler

	life    context.Context
	endLife context.CancelFunc
	// background counts the goroutines that end once life has.
	background sync.WaitGroup

	// expiring holds the topics whose records are left to retention, not marked as removed.
	expiring map[string]bool
	// companions holds the routes' topics other than their sources.
	companions map[string]bool
	// deadLetterTopics holds those of the routes.
	deadLetterTopics map[string]bool
	// inlets holds the routes by the topic that takes their redriven letters.
	inlets map[string]*inlet

	marksMu sync.Mutex
	marks   map[string]*marksLog

	// sarama has the settings of requests. Each connection has a config of its own.
	sarama    *sarama.Config
	conns     connections
	nodes     nodes
	leaders   leaders
	admin     admin
	producers producer
	// streams is the set of those that are open.
	streams sync.Map
}

func newBroker(c cluster, marshaler stock.MarshalerUnmarshaler, settings driver.Settings) *broker {
	b := &broker{
		cluster: c, Settings: settings, marshaler: marshaler,
		expiring: map[string]bool{}, companions: map[string]bool{}, deadLetterTopics: map[string]bool{}, marks: map[string]*marksLog{},
		inlets:  map[string]*inlet{},
		nodes:   nodes{questions: make(chan struct{}, mostQuestions), seen: map[string]bool{}},
		leaders: leaders{turn: make(chan struct{}, 1), topics: map[string]topicLeaders{}},
	}
	b.life, b.endLife = context.WithCancel(context.Background())
	b.sarama = b.config(b.life)
	b.admin.broker = b
	b.producers = newProducer(b)
	return b
}

// Ping also gives the present cause of a write that is blocked, and of a read or a commit that is refused.
func (b *broker) Ping(ctx context.Context) error {
	_, err := b.admin.describe(ctx)
	if errors.Is(err, errNoNodes) {
		_, err = b.describe(ctx)
	}
	if err != nil {
		return err
	}
	return errors.Join(append(b.streamFaults(false), b.producers.blocked())...)
}

// Degraded names the reads and commits that wait for a node, which no other process could make either.
func (b *broker) Degraded() error { return errors.Join(b.streamFaults(true)...) }

func (b *broker) streamFaults(transient bool) (faults []error) {
	for s := range b.streams.Range {
		for _, fault := range s.(*stream).faults() {
			if isTransient(fault) == transient {
				faults = append(faults, fault)
			}
		}
	}
	return faults
}

func (b *broker) Publish(ctx context.Context, topic string, msgs []*message.Message) error {
	if err := checkTopic(topic); err != nil {
		return err
	}
	records := make([]*sarama.ProducerMessage, len(msgs))
	for i, msg := range msgs {
		var err error
		if records[i], err = encode(b.marshaler, topic, msg); err != nil {
			return err
		}
	}
	// A marshaler may choose another topic.
	for len(records) > 0 {
		n := 1
		for n < len(records) && records[n].Topic == records[0].Topic {
			n++
		}
		if err := b.publishTo(ctx, cmp.Or(records[0].Topic, topic), records[:n]); err != nil {
			return err
		}
		records = records[n:]
	}
	return nil
}

func (b *broker) publishTo(ctx context.Context, topic string, records []*sarama.ProducerMessage) error {
	err := cmp.Or(b.producers.send(ctx, topic, records...)...)
	if errors.Is(err, errOverTopicLimit) {
		if own, _ := b.admin.settings(ctx, topic); own[sizeLimitSetting].Value != "" {
			return fmt.Errorf("%w, which is %d", err, own.sizeLimit())
		}
	}
	return err
}

// intercept goes on after an interceptor's panic, as sarama does.
func (b *broker) intercept(call func()) {
	defer func() {
		if cause := recover(); cause != nil {
			b.Logger.Error("an interceptor panicked", "error", cause)
		}
	}()
	call()
}

func (b *broker) Close() error {
	b.endLife()
	b.producers.close()
	b.background.Wait()
	b.conns.closeIdle(func(*conn) bool { return true })
	return nil
}
