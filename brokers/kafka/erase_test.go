package kafka_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/memory"
	"github.com/mulligan/mulligan/deadletter"
)

func aboutAda(l *deadletter.Letter) bool {
	return bytes.Contains(l.Payload, []byte("ada")) || strings.Contains(l.Error, "ada")
}

// fillApart gives each letter a batch of its own.
func (op *operator) fillApart(payloads ...string) {
	for _, payload := range payloads {
		op.fill(payload)
	}
}

func (op *operator) fillOneBatch(payloads ...string) {
	op.produce(func(cfg *sarama.Config) {
		cfg.Producer.Flush.Messages, cfg.Producer.Flush.Frequency = len(payloads), timeLimit
	}, bare(op.deadLetterTopic, payloads...)...)
}

// sent returns the payloads in Kafka's answer to a fetch from the start of the dead-letter
// topic, with those that a consumer would skip.
func (a *app) sent() (payloads []string) {
	client, err := sarama.NewClient(a.seeds, plainConfig())
	require.NoError(a.t, err)
	defer client.Close()
	start, err := client.GetOffset(a.deadLetterTopic, 0, sarama.OffsetOldest)
	require.NoError(a.t, err)
	leader, err := client.Leader(a.deadLetterTopic, 0)
	require.NoError(a.t, err)
	request := &sarama.FetchRequest{Version: 5, MaxBytes: 1 << 20}
	request.AddBlock(a.deadLetterTopic, 0, start, request.MaxBytes, -1)
	response, err := leader.Fetch(request)
	require.NoError(a.t, err)
	block := response.GetBlock(a.deadLetterTopic, 0)
	require.Equal(a.t, sarama.ErrNoError, block.Err)
	for _, set := range block.RecordsSet {
		for _, record := range set.RecordBatch.Records {
			payloads = append(payloads, string(record.Value))
		}
	}
	return payloads
}

func (op *operator) erase() { require.NoError(op.t, op.queue.EraseRemoved(op.t.Context(), aboutAda)) }

// remnants is by topic, and leaves out the source.
func (op *operator) remnants() map[string]brokers.Remnant {
	all, err := op.queue.Remnants(op.t.Context(), aboutAda)
	require.NoError(op.t, err)
	found := map[string]brokers.Remnant{}
	for _, r := range all {
		require.NotContains(op.t, found, r.Queue)
		found[r.Queue] = r
	}
	require.Contains(op.t, found, op.topic)
	delete(found, op.topic)
	return found
}

func (op *operator) idOf(payload string) (id string) {
	_, err := deadletter.Walk(op.t.Context(), op.queue, deadletter.Filter{Keys: []string{payload}}, func(l deadletter.Letter) error {
		id = l.ID
		return nil
	})
	require.NoError(op.t, err)
	require.NotEmpty(op.t, id)
	return id
}

func TestErasingDeletesUpToTheLastRemovedMatch(t *testing.T) {
	op := newApp(t).operator()
	assert.True(t, op.queue.KeepsRemoved())
	op.fillApart("bob", "ada 1", "ada 2", "cy", "ada unresolved")
	op.purge("bob", "ada 1", "ada 2", "cy")
	assert.Equal(t, new(2), op.remnants()[op.deadLetterTopic].Count)
	require.Len(t, op.sent(), 5, "looking for remnants changes nothing")

	op.erase()
	assert.Equal(t, []string{"cy", "ada unresolved"}, op.sent())
	assert.Empty(t, op.remnants())
	op.assertLetters("ada unresolved")
}

func TestErasingStopsAtAnUnresolvedLetterAndNamesIt(t *testing.T) {
	op := newApp(t).operator()
	op.fillApart("ada 1", "kept", "ada 2", "bob", "ada 3", "later", "cy")
	op.purge("ada 1", "ada 2", "bob", "ada 3", "cy")

	op.erase()
	assert.Equal(t, []string{"kept", "ada 2", "bob", "ada 3", "later", "cy"}, op.sent())
	op.assertLetters("kept", "later")
	left := op.remnants()[op.deadLetterTopic]
	assert.Equal(t, new(2), left.Count)
	assert.Nil(t, left.Until)
	assert.Contains(t, left.Note, "("+op.idOf("kept")+")")
	assert.Contains(t, left.Note, "no time limit")

	op.purge("kept")
	op.erase()
	assert.Equal(t, []string{"later", "cy"}, op.sent())
	assert.Empty(t, op.remnants())
	op.assertLetters("later")
}

func TestAnErasedLetterIsReportedWhileItsBatchIsStillSent(t *testing.T) {
	op := newApp(t).operator()
	op.fillOneBatch("ada", "bob", "kept")
	op.fillApart("cy")
	op.purge("ada", "bob", "cy")

	op.erase()
	op.assertLetters("kept")
	require.Equal(t, []string{"kept", "cy"}, op.stored())
	require.Contains(t, op.sent(), "ada")
	left := op.remnants()[op.deadLetterTopic]
	assert.Equal(t, new(1), left.Count)
	assert.Contains(t, left.Note, "("+op.idOf("kept")+")")

	op.purge("kept")
	op.erase()
	assert.Equal(t, []string{"cy"}, op.sent())
	assert.Empty(t, op.remnants())
}

func TestErasingGoesPartitionByPartition(t *testing.T) {
	a := newApp(t)
	a.createTopic(a.deadLetterTopic, 2, nil)
	op := a.operator()
	for partition, payloads := range [][]string{{"kept", "ada 1"}, {"ada 2", "ada 3"}} {
		records := bare(a.deadLetterTopic, payloads...)
		records[0].Partition, records[1].Partition = int32(partition), int32(partition)
		a.produce(func(cfg *sarama.Config) { cfg.Producer.Partitioner = sarama.NewManualPartitioner }, records...)
	}
	op.purge("ada 1", "ada 2", "ada 3")
	op.erase()
	assert.Equal(t, []string{"kept", "ada 1"}, op.stored())
	assert.Equal(t, new(1), op.remnants()[op.deadLetterTopic].Count)
}

func TestErasingStopsAtAnOpenTransaction(t *testing.T) {
	op := newApp(t).operator()
	x := op.transactor(op.deadLetterTopic)
	op.fill("ada")
	x.begin("ada within")
	op.removeEach(0)

	op.erase()
	require.NoError(t, x.CommitTxn())
	op.awaitEnd(op.deadLetterTopic, 3)
	op.assertLetters("ada within")
	assert.Empty(t, op.remnants())
}

func TestErasingLeavesAnotherToolsTopicAlone(t *testing.T) {
	op := newApp(t).operator()
	op.deadLetterTopic = uniqueName()
	op.createTopic(op.deadLetterTopic, 1, nil)
	var err error
	op.queue, err = op.client.DeadLettersIn("main", op.deadLetterTopic)
	require.NoError(t, err)
	op.fill("ada")
	op.purge()

	op.erase()
	assert.Equal(t, []string{"ada"}, op.stored())
	left, err := op.queue.Remnants(t.Context(), aboutAda)
	require.NoError(t, err)
	require.Len(t, left, 1)
	assert.Equal(t, new(1), left[0].Count)
	assert.Contains(t, left[0].Note, "only from the dead-letter topic of a consumer in the config")
}

func TestRemnantsLastUntilTheirSegmentExpires(t *testing.T) {
	op := newApp(t).operator()
	op.set(op.deadLetterTopic, fmt.Sprint("retention.ms=", (30*day).Milliseconds()))
	op.set(op.deadLetterTopic, fmt.Sprint("segment.ms=", (2*day).Milliseconds()))
	records := aged(3*day, bare(op.deadLetterTopic, "ada"))
	arrived := records[0].Timestamp
	op.produce(nil, records...)
	op.fill("bob")
	op.purge()
	until := op.remnants()[op.deadLetterTopic].Until
	require.NotNil(t, until)
	assert.WithinRange(t, *until, arrived.Add(32*day), arrived.Add(32*day+time.Hour))

	source := func() brokers.Remnant {
		all, err := op.queue.Remnants(t.Context(), aboutAda)
		require.NoError(t, err)
		return all[slices.IndexFunc(all, func(r brokers.Remnant) bool { return r.Queue == op.topic })]
	}
	op.set(op.topic, fmt.Sprint("retention.ms=", day.Milliseconds()))
	op.set(op.topic, fmt.Sprint("segment.ms=", (4*day).Milliseconds()))
	assert.Nil(t, source().Count)
	assert.WithinDuration(t, time.Now().Add(5*day), *source().Until, time.Hour)
	op.set(op.topic, "cleanup.policy=compact")
	assert.Nil(t, source().Until)
}

func TestRemnantsCountPastRetriesAndReceiptsButNotWaitingRetries(t *testing.T) {
	a := newApp(t)
	op := a.operator()
	stop := a.start(func(msg *message.Message) error { return fmt.Errorf("no account for %s", msg.Payload) })
	a.publish(text("ada"), text("bob"))
	receive(t, a.deadLetters)
	receive(t, a.deadLetters)
	_, err := deadletter.Redrive(t.Context(), op.choose(), op.queue, deadletter.RedriveOptions{Canaries: 2, CanaryTimeout: timeLimit, Logger: slog.New(slog.DiscardHandler)})
	require.Error(t, err, "the canaries fail")
	receive(t, a.deadLetters)
	receive(t, a.deadLetters)
	op.awaitIdle()
	stop()

	retries, receipts, longRetries := a.group+"-retry-5s", a.group+"-receipts", a.group+"-retry-24h"
	a.createLongRetryTopics()
	inTopic := func(topic string) (count int) {
		for _, record := range a.records(topic) {
			if bytes.Contains(record.Value, []byte("ada")) && !bytes.Contains(record.Value, []byte("bob")) {
				count++
			}
		}
		return count
	}
	require.Equal(t, []int{2, 1}, []int{inTopic(retries), inTopic(receipts)})
	retryAt := func(at time.Time) {
		failure := fmt.Sprintf(`{"v":1,"id":"1","attempts":1,"retry_at":%q}`, at.Format(time.RFC3339))
		record := bare(longRetries, "ada")[0]
		record.Headers = []sarama.RecordHeader{{Key: []byte(deadletter.RecordHeader), Value: []byte(failure)}}
		a.produce(nil, record)
	}
	retryAt(time.Now().Add(day))
	left := op.remnants()
	assert.Equal(t, "past retries", left[retries].What)
	assert.Equal(t, new(2), left[retries].Count)
	assert.WithinDuration(t, time.Now().Add(21*day), *left[retries].Until, time.Hour)
	assert.Equal(t, new(1), left[receipts].Count)
	assert.NotContains(t, left, longRetries)

	retryAt(time.Now().Add(-time.Minute))
	due := op.remnants()[longRetries]
	assert.Equal(t, "retries that are due", due.What)
	assert.Equal(t, new(1), due.Count)
}

func TestErasingReachesABrokerThatIsDrained(t *testing.T) {
	op := newApp(t).operator()
	op.fillApart("ada 1", "kept", "ada 2")
	op.purge("ada 1", "ada 2")
	moved, err := brokers.Open(t.Context(), brokers.Config{
		Brokers:   map[string]brokers.BrokerConfig{"main": {URL: "memory://" + op.topic, Provision: true}, "old": op.broker},
		Consumers: map[string]brokers.ConsumerConfig{"billing": {Topic: op.topic, Broker: "main", DrainFrom: "old"}},
	}, op.driver, memory.Driver())
	require.NoError(t, err)
	defer moved.Close()
	op.queue, err = moved.DeadLetters("billing")
	require.NoError(t, err)

	assert.True(t, op.queue.KeepsRemoved())
	op.erase()
	assert.Equal(t, []string{"kept", "ada 2"}, op.sent())
	left := op.remnants()[op.deadLetterTopic]
	assert.Equal(t, new(1), left.Count)
	assert.Equal(t, "old", left.DrainFrom)
}

func (s secured) erasingSaysWhatItMayNotDo(t *testing.T) {
	root := newAppOn(s.root(t))
	root.operator().fill("ada")
	toPurge := slices.Concat(root.toList(), root.onCompanions(write, "-dlq-resolved"))

	least := s.as(root, toPurge).operator()
	least.purge()
	least.erase()
	assert.Equal(t, []string{"ada"}, root.stored())
	left := least.remnants()
	assert.Equal(t, new(1), left[root.deadLetterTopic].Count)
	assert.Contains(t, left[root.deadLetterTopic].Note, "lacks Delete")
	assert.Contains(t, left[root.deadLetterTopic].Note, "lacks DescribeConfigs")
	assert.Nil(t, left[root.group+"-retry-5s"].Count)
	assert.Contains(t, left[root.group+"-retry-5s"].Note, "permission denied")
	assert.Contains(t, left, root.group+"-retry-24h", "a hidden topic may exist")

	deleter := s.as(root, toPurge, root.onCompanions(sarama.AclOperationDelete, "-dlq"),
		root.onCompanions(read, retrySuffixes...), root.onCompanions(read, "-retry-15m", "-retry-24h", "-receipts")).operator()
	deleter.erase()
	assert.Empty(t, root.stored())
	assert.Empty(t, deleter.remnants())
}
