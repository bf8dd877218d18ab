package kafka_test

import (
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

func (d *desk) depths() []int {
	stats := d.stats()
	return []int{*stats.Backlog, *stats.Waiting}
}

// retriesDue returns records that stay younger than any rung while the test runs.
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
	d := newApp(t).desk()
	d.fill(numbered("a", 150)...)
	later := time.Now().Add(time.Hour)
	d.produce(nil, retriesDue(later, d.group+"-retry-5s", 2, "waiting")...)
	require.Equal(t, 150, d.redrive(d.choose()))
	d.produce(nil, retriesDue(later, d.group+"-retry-5s", 1, "waiting")...)
	assert.Equal(t, []int{150, 3}, d.depths())

	d.produce(nil, aged(2*time.Minute, bare(d.group+"-retry-1m", "overdue"))...)
	d.produce(nil, retriesDue(later, d.group+"-retry-1m", 1, "waiting")...)
	assert.Equal(t, []int{151, 4}, d.depths())
}

func TestMeasuringReadsFewOfAFloodOfRetries(t *testing.T) {
	const each, size = 10_000, 1 << 10
	var m meter
	a := newApp(t)
	a.driver = m.driver()
	d := a.desk()
	payload := strings.Repeat("x", size)
	smallBatches := func(cfg *sarama.Config) { cfg.Producer.Flush.MaxMessages = 200 }
	d.produce(smallBatches, retriesDue(time.Time{}, d.group+"-retry-5s", each, payload)...)
	d.produce(smallBatches, retriesDue(time.Now().Add(time.Hour), d.group+"-retry-24h", each, payload)...)

	assert.Equal(t, []int{each, each}, d.depths())
	assert.Less(t, m.received.Load(), int64(each*size/3))
}

func TestACountThatAnOpenTransactionHidesIsUnknown(t *testing.T) {
	d := newApp(t).desk()
	letters, source := d.transactor(d.deadLetterTopic), d.transactor(d.topic)
	letters.begin("within")
	d.fill("behind")
	source.begin("within")
	d.produce(nil, bare(d.topic, "behind")...)
	stats := d.stats()
	assert.Nil(t, stats.DeadLetters)
	assert.Nil(t, stats.Backlog)

	require.NoError(t, letters.AbortTxn())
	require.NoError(t, source.AbortTxn())
	d.awaitEnd(d.deadLetterTopic, 3)
	d.awaitEnd(d.topic, 3)
	d.holds("behind")
	assert.Equal(t, []int{1, 0}, d.depths())
}

func TestTransactionsPastTheFirstLettersAreNotCounted(t *testing.T) {
	d := newApp(t).desk()
	var large []string
	for i := range 5 {
		large = append(large, fmt.Sprint(i, strings.Repeat("x", 10<<10)))
		d.fill(large[i])
	}
	x := d.transactor(d.deadLetterTopic)
	x.abort("aborted")
	x.commit("committed")
	d.awaitEnd(d.deadLetterTopic, 9)

	assert.Equal(t, 6, *d.stats().DeadLetters)
	all := d.choose()
	assert.Equal(t, 6, all.Coverage.Size)
	assert.Equal(t, 6, d.redrive(all))
}

func TestACommitPastTheEndOfTheLogHidesNoBacklog(t *testing.T) {
	d := newApp(t).desk()
	d.produce(nil, bare(d.topic, "a", "b")...)
	client, err := sarama.NewClient(d.seeds, plainConfig())
	require.NoError(t, err)
	defer client.Close()
	offsets, err := sarama.NewOffsetManagerFromClient(d.group, client)
	require.NoError(t, err)
	partition, err := offsets.ManagePartition(d.topic, 0)
	require.NoError(t, err)
	partition.MarkOffset(100, "")
	partition.AsyncClose()
	require.NoError(t, offsets.Close())
	committed, _ := d.committed(d.group, d.topic)
	require.EqualValues(t, 100, committed)

	assert.Equal(t, []int{2, 0}, d.depths())
}

func TestAPartitionWithNoLeaderIsNeverCountedAsEmpty(t *testing.T) {
	t.Parallel()
	fake, err := kfake.NewCluster(kfake.NumBrokers(1))
	require.NoError(t, err)
	t.Cleanup(fake.Close)
	a := newAppOn(clusterAt(t, "kafka://"+fake.ListenAddrs()[0]))
	a.broker.Partitions = 2
	d := a.desk()
	d.fill("a")
	dropLeader := func(topic string, partition int32) {
		fake.Fault(kfake.Fault{Topic: topic, Partitions: []int32{partition}, Err: kerr.LeaderNotAvailable, Count: -1})
	}

	dropLeader(d.topic, 1)
	stats := d.stats()
	assert.Equal(t, []*int{nil, nil, new(1)}, []*int{stats.Backlog, stats.Waiting, stats.DeadLetters})

	dropLeader(d.deadLetterTopic+"-resolved", 0)
	_, err = d.client.Stats(t.Context(), "billing")
	require.ErrorIs(t, err, sarama.ErrLeaderNotAvailable)
	assert.ErrorContains(t, err, d.deadLetterTopic+"-resolved")
}
