package brokertest

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/tests"

	"github.com/mulligan/mulligan/brokers"
)

// nackAllowance is more than the 300 nacks that Watermill's suite makes in one test.
const nackAllowance = 400

// watermillTestsAtOnce is low because those tests send messages in bulk against
// fixed time limits, which a small broker or an emulator cannot meet for all at once.
const watermillTestsAtOnce = 2

// runWatermillSuite runs the tests that every Watermill Pub/Sub must pass.
func runWatermillSuite(t *testing.T, target Target) {
	var mu sync.Mutex
	fixtures := map[*testing.T]*watermillFixture{}
	fixtureOf := func(t *testing.T) (f *watermillFixture, isNew bool) {
		mu.Lock()
		defer mu.Unlock()
		isNew = fixtures[t] == nil
		if isNew {
			fixtures[t] = newWatermillFixture(newScenario(t, target))
		}
		return fixtures[t], isNew
	}
	running := make(chan struct{}, watermillTestsAtOnce)
	inGroup := func(t *testing.T, group string) (message.Publisher, message.Subscriber) {
		f, isNew := fixtureOf(t)
		if isNew {
			running <- struct{}{}
			t.Cleanup(func() { <-running })
		}
		return &anyTopicPublisher{f, group}, &anyTopicSubscriber{fixture: f, group: group}
	}
	features := tests.Features{
		ConsumerGroups:                      !target.OneConsumer,
		GuaranteedOrder:                     !target.Unordered,
		GuaranteedOrderWithSingleSubscriber: true,
		// The suite means that messages outlive a subscriber, not a process.
		Persistent: true,
		ForceShort: !target.Volatile,
	}
	tests.TestPubSub(t, features, func(t *testing.T) (message.Publisher, message.Subscriber) { return inGroup(t, "") }, inGroup)
}

// watermillFixture serves one of Watermill's tests. That suite makes up topics and groups
// as it goes, where a client knows its consumers from the start, so each pair of
// them gets a client when it is first used.
type watermillFixture struct {
	scenario *scenario
	// keyed is set for the tests of order, which Mulligan keeps only within a
	// key. They expect it among the messages with one payload.
	keyed bool

	mu      sync.Mutex
	clients map[route]func() (*brokers.Client, error)
}

// route is a topic and a consumer, under names that are short enough for every broker.
type route struct{ topic, consumer string }

func newWatermillFixture(s *scenario) *watermillFixture {
	s.setPolicy(nackAllowance, 0)
	keyed := strings.Contains(s.Name(), "/TestPublishSubscribeInOrder/") || strings.Contains(s.Name(), "/TestNoAck/")
	return &watermillFixture{scenario: s, keyed: keyed, clients: map[route]func() (*brokers.Client, error){}}
}

func (f *watermillFixture) routeOf(topic, group string) route {
	short := func(name string) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(name))) }
	return route{topic: f.scenario.topic + "-" + short(topic), consumer: short(group)}
}

func (f *watermillFixture) client(topic, group string) (*brokers.Client, route, error) {
	at := f.routeOf(topic, group)
	f.mu.Lock()
	open := f.clients[at]
	if open == nil {
		open = sync.OnceValues(func() (*brokers.Client, error) { return f.open(at) })
		f.clients[at] = open
	}
	f.mu.Unlock()
	client, err := open()
	return client, at, err
}

func (f *watermillFixture) open(at route) (*brokers.Client, error) {
	s := f.scenario
	consumer := s.consumer
	consumer.Topic = at.topic
	// The grace is short because the suite closes subscribers over messages that it never settles.
	return s.tryOpen(brokers.Config{
		Brokers:   map[string]brokers.BrokerConfig{brokerName: s.fixture.Broker},
		Consumers: map[string]brokers.ConsumerConfig{at.consumer: consumer},
	}, brokers.WithShutdownGrace(time.Second))
}

type anyTopicPublisher struct {
	fixture *watermillFixture
	group   string
}

func (p *anyTopicPublisher) Publish(topic string, msgs ...*message.Message) error {
	client, at, err := p.fixture.client(topic, p.group)
	if err != nil {
		return err
	}
	publisher, err := client.Publisher(brokerName)
	if err != nil {
		return err
	}
	if p.fixture.keyed {
		msgs = mapSlice(msgs, func(msg *message.Message) *message.Message {
			msg = msg.Copy()
			brokers.SetKey(msg, string(msg.Payload))
			return msg
		})
	}
	return publisher.Publish(at.topic, msgs...)
}

func (*anyTopicPublisher) Close() error { return nil }

type anyTopicSubscriber struct {
	fixture *watermillFixture
	group   string

	mu     sync.Mutex
	opened []message.Subscriber
}

func (s *anyTopicSubscriber) SubscribeInitialize(topic string) error {
	client, _, err := s.fixture.client(topic, s.group)
	if err != nil {
		return err
	}
	return client.Prepare(context.Background())
}

func (s *anyTopicSubscriber) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	// A client serves a consumer once, so each subscriber stands for another process.
	at := s.fixture.routeOf(topic, s.group)
	client, err := s.fixture.open(at)
	if err != nil {
		return nil, err
	}
	subscriber, err := client.Subscriber(at.consumer)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	s.opened = append(s.opened, subscriber)
	s.mu.Unlock()
	return subscriber.Subscribe(ctx, at.topic)
}

func (s *anyTopicSubscriber) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	errs := make([]error, len(s.opened))
	var closing sync.WaitGroup
	for i, subscriber := range s.opened {
		closing.Go(func() { errs[i] = subscriber.Close() })
	}
	closing.Wait()
	return errors.Join(errs...)
}
