package kafka

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	stock "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/brokers/driver"
)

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

	marksMu sync.Mutex
	marks   map[string]*marksLog

	admin     admin
	producers producers
	// fetchFault is the latest error that a stream is retrying by itself.
	fetchFault atomic.Pointer[fault]
}

type fault struct {
	err error
	at  time.Time
}

// faultMemory outlasts the pause between two tries of a failing fetch.
const faultMemory = 2 * time.Second

func newBroker(c cluster, marshaler stock.MarshalerUnmarshaler, settings driver.Settings) *broker {
	b := &broker{
		cluster: c, Settings: settings, marshaler: marshaler,
		expiring: map[string]bool{}, companions: map[string]bool{}, deadLetterTopics: map[string]bool{}, marks: map[string]*marksLog{},
	}
	b.life, b.endLife = context.WithCancel(context.Background())
	b.admin.broker = b
	b.producers = producers{broker: b, open: map[batching]*producer{}, limits: map[string]int{}}
	return b
}

func (b *broker) Ping(ctx context.Context) error {
	if _, err := b.admin.describe(ctx, probeTopic); err != nil {
		return err
	}
	if f := b.fetchFault.Load(); f != nil && time.Since(f.at) < faultMemory {
		return f.err
	}
	return nil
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
	return cmp.Or(b.producers.send(ctx, topic, records...)...)
}

func (b *broker) Close() error {
	b.endLife()
	b.producers.retireAll()
	b.background.Wait()
	b.admin.hangUp(b.admin.conn)
	return nil
}
