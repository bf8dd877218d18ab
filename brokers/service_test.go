package brokers_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/internal/fake"
	"github.com/mulligan/mulligan/brokers/memory"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/middleware"
)

var errDeclined = errors.New("declined")

// service runs the consumer billing on memory brokers, in a synctest bubble.
type service struct {
	*testing.T
	began   time.Time
	drivers []brokers.Option
	client  *brokers.Client
	stop    func()

	letters fake.Journal[deadletter.Letter]
	logged  fake.Journal[string]
}

// inBubble runs test with a service that has yet to start.
func inBubble(t *testing.T, test func(*service)) {
	synctest.Test(t, func(t *testing.T) {
		test(&service{T: t, began: time.Now(), drivers: []brokers.Option{memory.Driver()}})
	})
}

// billingWith is a config with no jitter, in which billing has the given keys.
func billingWith(keys string) string {
	return "brokers: {main: {url: 'memory://'}}\nretry: {jitter: 0}\nconsumers: {billing: {topic: orders, " + keys + "}}\n"
}

func (s *service) open(config string) {
	s.Helper()
	var err error
	s.client, err = brokers.Open(s.Context(), parse(s.T, config), append(s.drivers,
		brokers.WithLogger(slog.New(slog.NewTextHandler(s, nil))),
		brokers.OnDeadLetter(func(_ context.Context, letter deadletter.Letter) { s.letters.Add(letter) }))...)
	require.NoError(s, err)
	client := s.client
	s.Cleanup(func() { assert.NoError(s, client.Close()) })
}

func (s *service) start(config string, handler message.NoPublishHandlerFunc) {
	s.Helper()
	s.open(config)
	subscriber, err := s.client.Subscriber("billing")
	require.NoError(s, err)
	router, err := message.NewRouter(message.RouterConfig{}, watermill.NopLogger{})
	require.NoError(s, err)
	router.AddConsumerHandler("billing", "orders", subscriber, handler).AddMiddleware(middleware.Retry())
	ctx, cancel := context.WithCancel(context.Background())
	ended, client := make(chan struct{}), s.client
	go func() {
		defer close(ended)
		assert.NoError(s, router.Run(ctx))
	}()
	<-router.Running()
	s.stop = func() {
		cancel()
		<-ended
		assert.NoError(s, client.Close())
	}
	s.Cleanup(s.stop)
}

// publish sends a message for each name. The part of a name before a slash is its key.
func (s *service) publish(names ...string) { s.publishOn("main", names...) }

func (s *service) publishOn(broker string, names ...string) {
	s.Helper()
	publisher, err := s.client.Publisher(broker)
	require.NoError(s, err)
	msgs := make([]*message.Message, len(names))
	for i, name := range names {
		msgs[i] = message.NewMessage(name, []byte(name))
		if key, _, keyed := strings.Cut(name, "/"); keyed {
			brokers.SetKey(msgs[i], key)
		}
	}
	require.NoError(s, publisher.Publish("orders", msgs...))
	synctest.Wait()
}

func named(n int, prefix string) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprint(prefix, i))
	}
	return names
}

func (s *service) elapsed() time.Duration { return time.Since(s.began) }

func (*service) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (s *service) onlyLetter() deadletter.Letter {
	s.Helper()
	require.Len(s, s.letters.List(), 1)
	return s.letters.List()[0]
}

func (s *service) stats() brokers.Stats {
	s.Helper()
	stats, err := s.client.Stats(s.Context(), "billing")
	require.NoError(s, err)
	return stats
}

func (s *service) redriveAll() deadletter.Result {
	s.Helper()
	queue, err := s.client.DeadLetters("billing")
	require.NoError(s, err)
	all, err := deadletter.SelectAll(s.Context(), queue)
	require.NoError(s, err)
	result, err := deadletter.Redrive(s.Context(), all, queue, deadletter.RedriveOptions{})
	require.NoError(s, err)
	synctest.Wait()
	return result
}

func (s *service) Write(line []byte) (int, error) {
	s.logged.Add(string(line))
	return len(line), nil
}

func (s *service) log() string { return strings.Join(s.logged.List(), "") }
