package archive_test

import (
	"context"
	"crypto/rand"
	"flag"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/IBM/sarama"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/kafka"
	"github.com/mulligan/mulligan/brokers/memory"
	"github.com/mulligan/mulligan/brokers/rabbitmq"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/archive"
	"github.com/mulligan/mulligan/internal/storetest"
	"github.com/mulligan/mulligan/internal/testbrokers"
)

func TestMain(m *testing.M) {
	// The command line is parsed later, so -rapid.seed still overrides this.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	// Sarama's metrics tick for the life of the process.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick"))
}

func sqliteURL(t testing.TB) string { return "sqlite://" + filepath.Join(t.TempDir(), "letters.db") }

func isSQLite(location string) bool { return strings.HasPrefix(location, "sqlite://") }

// databases return the URL of a place with no archive yet.
var databases = map[string]func(testing.TB) string{"SQLite": sqliteURL, "PostgreSQL": testbrokers.Postgres}

func onEachDatabase(t *testing.T, test func(t *testing.T, location string)) {
	t.Parallel()
	for name, newURL := range databases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newURL(t))
		})
	}
}

// onEachStore also checks the counts that test leaves behind.
func onEachStore(t *testing.T, test func(t *testing.T, store *archive.Store)) {
	onEachDatabase(t, func(t *testing.T, location string) {
		store := open(t, location).Store("billing")
		test(t, store)
		countsMatchRows(t, store)
	})
}

func open(t testing.TB, location string) *archive.Archive {
	t.Helper()
	a, err := archive.Open(t.Context(), location)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, a.Close()) })
	return a
}

func countsMatchRows(t *testing.T, store *archive.Store) {
	t.Helper()
	letters := storetest.List(t, store)
	want, got := map[string]int{}, map[string]int{}
	for _, letter := range letters {
		want[letter.GroupID()]++
	}
	groups, total, err := store.Groups(t.Context(), 1000)
	require.NoError(t, err)
	for _, group := range groups {
		got[group.ID] = group.Count
	}
	assert.Equal(t, want, got)
	assert.Equal(t, len(want), total)
	assert.Equal(t, len(letters), summary(t, store).Unresolved)
}

func summary(t testing.TB, store *archive.Store) archive.Summary {
	t.Helper()
	summary, err := store.Summary(t.Context())
	require.NoError(t, err)
	return summary
}

func get(t *testing.T, store *archive.Store, id string) archive.Item {
	t.Helper()
	item, err := store.Get(t.Context(), id)
	require.NoError(t, err)
	return item
}

func requireLetters(t *testing.T, store deadletter.Store, want ...deadletter.Letter) {
	t.Helper()
	storetest.Same(t, want, storetest.List(t, store), true)
}

func purge(t *testing.T, selection *deadletter.Selection) deadletter.Result {
	t.Helper()
	result, err := deadletter.Purge(t.Context(), selection, nil)
	require.NoError(t, err)
	return result
}

func collect(t testing.TB, store *archive.Store, queue deadletter.Store) int {
	t.Helper()
	moved, err := store.Collect(t.Context(), queue)
	require.NoError(t, err)
	return moved.Done
}

func only(letters ...deadletter.Letter) (filter deadletter.Filter) {
	for _, letter := range letters {
		filter.IDs = append(filter.IDs, letter.ID)
	}
	return filter
}

// again returns a letter as it comes back from a redrive.
func again(letter deadletter.Letter, failure string) deadletter.Letter {
	letter.Redrives, letter.Error = letter.Redrives+1, failure
	return letter
}

func memoryQueue(t testing.TB) *brokers.DeadLetterQueue { return queueAt(t, "memory://") }

func rabbitQueue(t testing.TB) *brokers.DeadLetterQueue {
	queue := queueAt(t, testbrokers.RabbitMQ(t))
	channel := rabbitChannel(t)
	_, err := channel.QueueDeclare(queue.Name(), true, false, false, false, amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": -1})
	require.NoError(t, err)
	t.Cleanup(func() {
		_, err := channel.QueueDelete(queue.Name(), false, false, false)
		assert.NoError(t, err)
	})
	return queue
}

func rabbitChannel(t testing.TB) *amqp.Channel {
	conn, err := amqp.Dial(testbrokers.RabbitMQ(t))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, conn.Close()) })
	channel, err := conn.Channel()
	require.NoError(t, err)
	return channel
}

func kafkaQueue(t testing.TB) *brokers.DeadLetterQueue {
	queue := queueAt(t, testbrokers.Kafka(t))
	admin, err := sarama.NewClusterAdmin([]string{parse(t, testbrokers.Kafka(t)).Host}, sarama.NewConfig())
	require.NoError(t, err)
	require.NoError(t, admin.CreateTopic(queue.Name(), &sarama.TopicDetail{NumPartitions: 1, ReplicationFactor: 1}, false))
	t.Cleanup(func() {
		assert.NoError(t, admin.DeleteTopic(queue.Name()))
		assert.NoError(t, admin.Close())
	})
	return queue
}

func queueAt(t testing.TB, broker string) *brokers.DeadLetterQueue {
	return queueOf(t, broker, "archive-"+rand.Text()[:10])
}

func queueOf(t testing.TB, broker, topic string) *brokers.DeadLetterQueue {
	client, err := brokers.Open(t.Context(), brokers.Config{
		Brokers:   map[string]brokers.BrokerConfig{"main": {URL: broker, Provision: true}},
		Consumers: map[string]brokers.ConsumerConfig{"billing": {Topic: topic}},
	}, memory.Driver(), kafka.Driver(), rabbitmq.Driver())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, client.Close()) })
	queue, err := client.DeadLetters("billing")
	require.NoError(t, err)
	return queue
}

func parse(t testing.TB, location string) *url.URL {
	parsed, err := url.Parse(location)
	require.NoError(t, err)
	return parsed
}

// beforeRemove is a store that asks a function before each removal.
type beforeRemove struct {
	deadletter.Store
	ask func([]deadletter.Entry) error
}

func (s beforeRemove) Scan(ctx context.Context, access deadletter.Access) (deadletter.Cursor, error) {
	cursor, err := s.Store.Scan(ctx, access)
	return askingCursor{cursor, s.ask}, err
}

type askingCursor struct {
	deadletter.Cursor
	ask func([]deadletter.Entry) error
}

func (c askingCursor) Remove(ctx context.Context, entries []deadletter.Entry) error {
	if err := c.ask(entries); err != nil {
		return err
	}
	return c.Cursor.Remove(ctx, entries)
}
