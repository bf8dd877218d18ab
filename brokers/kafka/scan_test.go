package kafka_test

import (
	"errors"
	"io"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
)

// awaitEnd waits for a transaction's marker, which lands after its commit returns.
func (c *cluster) awaitEnd(topic string, end int64) {
	client, err := sarama.NewClient(c.seeds, plainConfig())
	require.NoError(c.t, err)
	defer client.Close()
	require.Eventually(c.t, func() bool {
		offset, err := client.GetOffset(topic, 0, sarama.OffsetNewest)
		return err == nil && offset == end
	}, timeLimit, 20*time.Millisecond)
}

func TestOnlyCommittedRecordsAreLetters(t *testing.T) {
	op := newApp(t).operator()
	x, y := op.transactor(op.deadLetterTopic), op.transactor(op.deadLetterTopic)
	x.abort("aborted first")
	y.begin("aborted around")
	x.commit("a", "b")
	require.NoError(t, y.AbortTxn())
	y.commit("c")
	x.abort("aborted last")
	op.awaitEnd(op.deadLetterTopic, 11)

	op.assertLetters("a", "b", "c")
	assert.Equal(t, 1, op.purge("b"))
	op.assertLetters("a", "c")
	assert.Equal(t, 2, op.redrive(op.choose()))
	op.assertLetters()
	_, coverage := op.list()
	assert.Zero(t, coverage.Size, "the gaps are removed with the letters")
	assert.Len(t, op.records(op.group+"-retry-5s"), 2)
}

func TestAnOpenTransactionIsAShortfallAndLosesNothing(t *testing.T) {
	op := newApp(t).operator()
	op.fill("before")
	x := op.transactor(op.deadLetterTopic)
	x.begin("within")
	op.fill("behind")

	result, err := deadletter.Purge(t.Context(), op.choose(), nil)
	require.ErrorIs(t, err, deadletter.ErrIncomplete)
	assert.Equal(t, 1, result.Done)
	assert.Contains(t, result.Shortfall, "open transaction")

	require.NoError(t, x.CommitTxn())
	op.awaitEnd(op.deadLetterTopic, 4)
	op.assertLetters("within", "behind")
}

func TestDeletedRecordsAreNoLetters(t *testing.T) {
	op := newApp(t).operator()
	op.fill("a", "b", "c", "d", "e")
	op.purge("a")
	op.purge("d")
	overtaken := op.choose()

	require.NoError(t, op.admin().DeleteRecords(op.deadLetterTopic, map[int32]int64{0: 2}))
	op.assertLetters("c", "e")
	assert.Equal(t, 2, op.redrive(overtaken))
	op.assertLetters()

	op.fill("f")
	whollyOvertaken := op.choose()
	op.fill("g")
	require.NoError(t, op.admin().DeleteRecords(op.deadLetterTopic, map[int32]int64{0: 6}))
	assert.Zero(t, op.redrive(whollyOvertaken))
	op.assertLetters("g")
}

func TestATopicThatIsMadeAgainEndsAScanWithItsCause(t *testing.T) {
	op := newApp(t).operator()
	op.fill("a", "b")
	op.purge("a")
	selection := op.choose()
	op.deleteTopic(op.deadLetterTopic)
	op.createTopic(op.deadLetterTopic, 1, nil)

	_, err := deadletter.Purge(t.Context(), selection, nil)
	assert.ErrorContains(t, err, "made again")
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// It is not parallel, since it weighs the whole process.
func TestMemoryIsFlatHoweverWellTheLettersCompress(t *testing.T) {
	const letters, size = 1500, 64 << 10
	op := newAppOn(newCluster(t)).operator()
	value := sarama.ByteEncoder(strings.Repeat("x", size))
	records := make([]*sarama.ProducerMessage, letters)
	for i := range records {
		records[i] = &sarama.ProducerMessage{Topic: op.deadLetterTopic, Value: value}
	}
	op.produce(func(cfg *sarama.Config) { cfg.Producer.Compression = sarama.CompressionGZIP }, records...)

	before := liveHeap()
	cursor, err := op.queue.Scan(t.Context(), deadletter.ReadOnly)
	require.NoError(t, err)
	defer cursor.Close(t.Context())
	for read := 0; ; {
		entries, err := cursor.Next(t.Context())
		if errors.Is(err, io.EOF) {
			assert.Equal(t, letters, read)
			return
		}
		require.NoError(t, err)
		require.Less(t, liveHeap()-before, letters*size/3)
		read += len(entries)
		runtime.KeepAlive(entries)
	}
}
