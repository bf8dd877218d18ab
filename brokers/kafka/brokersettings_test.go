package kafka_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/testbrokers/server"
)

// startKafkaWith starts a broker of the test's own, with more lines of settings.
func startKafkaWith(t *testing.T, settings string) *server.Server {
	if testing.Short() {
		t.Skip("starts a broker, and -short is set")
	}
	s, err := server.Start(t.Context(), server.Kafka, t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Stop()) })
	require.NoError(t, s.Stop())

	path := filepath.Join(s.Dir, "server.properties")
	properties, err := os.ReadFile(path)
	require.NoError(t, err)
	properties = append(properties, settings...)
	require.NoError(t, os.WriteFile(path, properties, 0o600))
	require.NoError(t, s.Restart(t.Context()))
	return s
}

func TestOnABrokerThatCreatesCompactsAndForgetsByItself(t *testing.T) {
	t.Parallel()
	node := startKafkaWith(t, "auto.create.topics.enable=true\nlog.cleaner.backoff.ms=100\n"+
		"offsets.retention.minutes=1\noffsets.retention.check.interval.ms=500\n")
	url := "kafka://" + node.Addr
	t.Run("finished work stays finished past the offset retention", func(t *testing.T) {
		op := finishWorkAndRestart(t, newAppOn(clusterAt(t, url)), node)
		// Parallel, so that the minute, which is the least that Kafka allows, runs beside the other tests.
		t.Parallel()
		finishedWorkStaysFinished(t, op)
	})
	t.Run("looking creates nothing", func(t *testing.T) { lookingCreatesNothing(t, newAppOn(clusterAt(t, url))) })
	t.Run("compaction's gaps are no letters", func(t *testing.T) { gapsAreNoLetters(t, newAppOn(clusterAt(t, url))) })
}

// ordinary is a group that stops later than the app's, and so shows when the time is up.
const ordinary = "ordinary"

func finishWorkAndRestart(t *testing.T, a *app, node *server.Server) *operator {
	a.consumer.Start = brokers.StartNewest
	op, before := a.operator(), new(calls)
	stop := a.start(before.handle)
	a.produce(nil, bare(a.topic, "healthy", "flaky", "poison")...)
	a.awaitCalls(before, "healthy/1", "flaky/2", "poison/2")
	op.awaitIdle()
	stop()
	require.Equal(t, 1, op.purge())
	a.produce(nil, bare(a.topic, "published meanwhile")...)

	ordinaryOffset := func(commit bool) int64 {
		client, err := sarama.NewClient(a.seeds, plainConfig())
		require.NoError(t, err)
		defer client.Close()
		manager, err := sarama.NewOffsetManagerFromClient(ordinary, client)
		require.NoError(t, err)
		defer manager.Close()
		partition, err := manager.ManagePartition(a.topic, 0)
		require.NoError(t, err)
		defer partition.AsyncClose()
		if commit {
			partition.MarkOffset(1, "")
			manager.Commit()
		}
		offset, _ := partition.NextOffset()
		return offset
	}
	ordinaryOffset(true)
	require.EqualValues(t, 1, ordinaryOffset(false))
	require.NoError(t, node.Restart(t.Context())) // so that what counts is what is on disk
	return op
}

func finishedWorkStaysFinished(t *testing.T, op *operator) {
	a := op.app
	require.Eventually(t, func() bool {
		offsets, err := a.admin().ListConsumerGroupOffsets(ordinary, map[string][]int32{a.topic: {0}})
		return err == nil && offsets.GetBlock(a.topic, 0).Offset == -1
	}, 3*timeLimit, time.Second)

	after := new(calls)
	a.start(after.handle)
	a.produce(nil, bare(a.topic, "flaky again")...)
	a.awaitCalls(after, "flaky again/2")
	op.awaitIdle()
	assert.ElementsMatch(t, []string{"published meanwhile/1", "flaky again/1", "flaky again/2"}, after.list())
	op.assertLetters()
}

func lookingCreatesNothing(t *testing.T, a *app) {
	client := a.open() // which may provision
	queue, err := client.DeadLetters("billing")
	require.NoError(t, err)
	look := func() (listing, measuring error) {
		_, listing = deadletter.Select(t.Context(), queue, deadletter.Filter{})
		_, measuring = client.Stats(t.Context(), "billing")
		return listing, measuring
	}

	listing, measuring := look()
	require.ErrorContains(t, listing, `missing on the broker: topic "`+a.deadLetterTopic)
	require.ErrorContains(t, measuring, `missing on the broker: topic "`+a.deadLetterTopic)

	a.produce(nil, bare(a.deadLetterTopic, "a")...) // the broker creates the topic
	listing, measuring = look()
	require.NoError(t, listing)
	require.ErrorContains(t, measuring, `missing on the broker: topic "`+a.topic+`", topic "`+a.group+"-retry-")
	_, err = queue.Receipts(t.Context(), &deadletter.Letter{})
	require.ErrorContains(t, err, `missing on the broker: topic "`+a.group+"-receipts")

	// The broker creates topics in the background, in the order asked.
	a.produce(nil, bare(a.topic+"-last", "a")...)
	topics, err := a.admin().ListTopics()
	require.NoError(t, err)
	for topic := range topics {
		if strings.HasPrefix(topic, a.topic) {
			assert.Contains(t, []string{a.deadLetterTopic, a.topic + "-last"}, topic)
		}
	}
}

func gapsAreNoLetters(t *testing.T, a *app) {
	a.createTopic(a.deadLetterTopic, 1, map[string]*string{
		"cleanup.policy": new("compact"), "segment.ms": new("1"), "min.cleanable.dirty.ratio": new("0"),
	})
	op := a.operator()
	// Compaction keeps an idempotent producer's last batch, though it is empty.
	idempotent := func(cfg *sarama.Config) { cfg.Producer.Idempotent, cfg.Net.MaxOpenRequests = true, 1 }
	for i, batch := range [][]string{{"a", "b", "c"}, {"d", "b", "e"}, {"f", "g"}, {"c", "a", "b", "g", "f"}, {"h"}} {
		records := bare(a.deadLetterTopic, batch...)
		for _, record := range records {
			record.Timestamp = time.Now().Add(time.Duration(i-10) * time.Second) // which rolls the segment
		}
		a.produce(idempotent, records...)
	}
	require.Eventually(t, func() bool {
		listed, _ := op.list()
		return len(listed) == 8
	}, timeLimit, 100*time.Millisecond)

	op.assertLetters("d", "e", "c", "a", "b", "g", "f", "h")
	op.purge("e", "c")
	op.assertLetters("d", "a", "b", "g", "f", "h")
	assert.Equal(t, 6, op.redrive(op.choose()))
	op.assertLetters()
}
