package kafka_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/mulligan/mulligan/deadletter"
)

func (op *operator) depths() []int {
	stats := op.stats()
	return []int{*stats.Backlog, *stats.Waiting}
}

// retriesDue returns records that stay younger than any tier while the test runs.
func retriesDue(due time.Time, topic string, count int, payload string) (records []*sarama.ProducerMessage) {
	failure := deadletter.Record{Version: 1, Attempts: 1, RetryAt: due}.Encode(deadletter.MaxRecordSize)
	for range count {
		records = append(records, &sarama.ProducerMessage{
			Topic: topic, Value: sarama.StringEncoder(payload), Timestamp: time.Now().Add(10 * time.Minute),
			Headers: []sarama.RecordHeader{{Key: []byte(deadletter.RecordHeader), Value: failure}},
		})
	}
	return records
}

func TestRedrivenLettersAreBacklogBesideWaitingRetries(t *testing.T) {
	op := newApp(t).operator()
	op.fill(numbered("a", 150)...)
	later := time.Now().Add(time.Hour)
	op.produce(nil, retriesDue(later, op.group+"-retry-5s", 2, "waiting")...)
	require.Equal(t, 150, op.redrive(op.choose()))
	op.produce(nil, retriesDue(later, op.group+"-retry-5s", 1, "waiting")...)
	assert.Equal(t, []int{150, 3}, op.depths())

	op.produce(nil, aged(2*time.Minute, bare(op.group+"-retry-1m", "overdue"))...)
	op.produce(nil, retriesDue(later, op.group+"-retry-1m", 1, "waiting")...)
	assert.Equal(t, []int{151, 4}, op.depths())
}

func TestMeasuringReadsFewOfAFloodOfRetries(t *testing.T) {
	const each, size = 10_000, 1 << 10
	var m meter
	a := newApp(t)
	a.driver = m.driver()
	op := a.withEveryRetryTopic().operator()
	payload := strings.Repeat("x", size)
	smallBatches := func(cfg *sarama.Config) { cfg.Producer.Flush.MaxMessages = 200 }
	op.produce(smallBatches, retriesDue(time.Time{}, op.group+"-retry-5s", each, payload)...)
	op.produce(smallBatches, retriesDue(time.Now().Add(time.Hour), op.group+"-retry-24h", each, payload)...)

	assert.Equal(t, []int{each, each}, op.depths())
	assert.Less(t, m.received.Load(), int64(each*size/3))
}

func TestACountThatAnOpenTransactionHidesIsUnknown(t *testing.T) {
	op := newApp(t).operator()
	letters, source := op.transactor(op.deadLetterTopic), op.transactor(op.topic)
	letters.begin("within")
	op.fill("behind")
	source.begin("within")
	op.produce(nil, bare(op.topic, "behind")...)
	stats := op.stats()
	assert.Nil(t, stats.DeadLetters)
	assert.Nil(t, stats.Backlog)

	require.NoError(t, letters.AbortTxn())
	require.NoError(t, source.AbortTxn())
	op.awaitEnd(op.deadLetterTopic, 3)
	op.awaitEnd(op.topic, 3)
	op.assertLetters("behind")
	assert.Equal(t, []int{1, 0}, op.depths())
}

func TestTransactionsPastTheFirstLettersAreNotCounted(t *testing.T) {
	op := newApp(t).operator()
	var large []string
	for i := range 5 {
		large = append(large, fmt.Sprint(i, strings.Repeat("x", 10<<10)))
		op.fill(large[i])
	}
	x := op.transactor(op.deadLetterTopic)
	x.abort("aborted")
	x.commit("committed")
	op.awaitEnd(op.deadLetterTopic, 9)

	assert.Equal(t, 6, *op.stats().DeadLetters)
	all := op.choose()
	assert.Equal(t, 6, all.Coverage.Size)
	assert.Equal(t, 6, op.redrive(all))
}

func TestACommitPastTheEndOfTheLogHidesNoBacklog(t *testing.T) {
	op := newApp(t).operator()
	op.produce(nil, bare(op.topic, "a", "b")...)
	client, err := sarama.NewClient(op.seeds, plainConfig())
	require.NoError(t, err)
	defer client.Close()
	offsets, err := sarama.NewOffsetManagerFromClient(op.group, client)
	require.NoError(t, err)
	partition, err := offsets.ManagePartition(op.topic, 0)
	require.NoError(t, err)
	partition.MarkOffset(100, "")
	partition.AsyncClose()
	require.NoError(t, offsets.Close())
	committed, _ := op.committed(op.group, op.topic)
	require.EqualValues(t, 100, committed)

	assert.Equal(t, []int{2, 0}, op.depths())
}

func TestAPartitionWithNoLeaderIsNeverCountedAsEmpty(t *testing.T) {
	t.Parallel()
	fake, err := kfake.NewCluster(kfake.NumBrokers(1))
	require.NoError(t, err)
	t.Cleanup(fake.Close)
	a := newAppOn(clusterAt(t, "kafka://"+fake.ListenAddrs()[0]))
	a.broker.Partitions = 2
	op := a.operator()
	op.fill("a")
	dropLeader := func(topic string, partition int32) {
		fake.Fault(kfake.Fault{Topic: topic, Partitions: []int32{partition}, Err: kerr.LeaderNotAvailable, Count: -1})
	}

	dropLeader(op.topic, 1)
	stats := op.stats()
	assert.Equal(t, []*int{nil, nil, new(1)}, []*int{stats.Backlog, stats.Waiting, stats.DeadLetters})

	dropLeader(op.deadLetterTopic+"-resolved", 0)
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second) // it waits for a leader until then
	defer cancel()
	_, err = op.client.Stats(ctx, "billing")
	require.ErrorIs(t, err, sarama.ErrLeaderNotAvailable)
	assert.ErrorContains(t, err, op.deadLetterTopic+"-resolved")
}
