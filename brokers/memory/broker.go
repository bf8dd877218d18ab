package memory

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/brokers/driver"
)

type broker struct {
	mu     sync.Mutex
	queues map[string]*queue
	topics map[string]*topic
}

type topic struct {
	bound map[*queue]struct{}
	// unclaimed is what was published before the topic had a consumer. The
	// first one gets it.
	unclaimed []stored
}

// Resolve also binds the queues, so that a consumer in the config misses no
// message that is published before it subscribes.
func (b *broker) Resolve(routes []driver.Route) error {
	for i := range routes {
		route := &routes[i]
		route.Queue = cmp.Or(route.Queue, route.Base)
		b.bind(route.Topic, route.Queue)
		b.bind(route.DeadLetterQueue, route.DeadLetterQueue)
		b.bind(route.ReceiptQueue, route.ReceiptQueue)
		b.bind(route.SuspectQueue, route.SuspectQueue)
	}
	return nil
}

func (b *broker) bind(topicName, queueName string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.queues[queueName] == nil {
		b.queues[queueName] = &queue{
			strictReader: make(chan struct{}, 1), lock: make(chan struct{}, 1), notes: map[string][]byte{}, notesChanged: make(chan struct{}),
		}
	}
	q, t := b.queues[queueName], b.topic(topicName)
	t.bound[q] = struct{}{}
	q.push(t.unclaimed...)
	t.unclaimed = nil
}

func (b *broker) topic(name string) *topic {
	if b.topics[name] == nil {
		b.topics[name] = &topic{bound: map[*queue]struct{}{}}
	}
	return b.topics[name]
}

func (b *broker) queue(name string) *queue {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.queues[name]
}

func (b *broker) Publish(_ context.Context, topic string, msgs []*message.Message) error {
	copies := make([]stored, len(msgs))
	for i, msg := range msgs {
		copies[i] = stored{id: rand.Text(), uuid: msg.UUID, metadata: maps.Clone(msg.Metadata), payload: bytes.Clone(msg.Payload), at: time.Now()}
		if err := copies[i].checkSize(); err != nil {
			return err
		}
	}
	b.route(topic, copies...)
	return nil
}

func (b *broker) route(topicName string, msgs ...stored) {
	b.mu.Lock()
	defer b.mu.Unlock()
	t := b.topic(topicName)
	if len(t.bound) == 0 {
		t.unclaimed = append(t.unclaimed, msgs...)
	}
	for q := range t.bound {
		q.push(msgs...)
	}
}

func (b *broker) Consume(_ context.Context, route driver.Route) (driver.Stream, error) {
	return &stream{broker: b, route: route, queue: b.queue(route.Queue)}, nil
}

func (*broker) Ping(context.Context) error                  { return nil }
func (*broker) PrepareTopic(context.Context, string) error  { return nil }
func (*broker) Prepare(context.Context, driver.Route) error { return nil }
func (*broker) Close() error                                { return nil }

func (b *broker) existing(name string) (*queue, error) {
	if q := b.queue(name); q != nil {
		return q, nil
	}
	return nil, driver.Missing(fmt.Sprintf("queue %q", name))
}
