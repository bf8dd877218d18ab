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
	}, patience, 20*time.Millisecond)
}

func TestOnlyCommittedRecordsAreLetters(t *testing.T) {
	d := newApp(t).desk()
	x, y := d.transactor(d.deadLetterTopic), d.transactor(d.deadLetterTopic)
	x.abort("aborted first")
	y.begin("aborted around")
	x.commit("a", "b")
	require.NoError(t, y.AbortTxn())
	y.commit("c")
	x.abort("aborted last")
	d.awaitEnd(d.deadLetterTopic, 11)

	d.holds("a", "b", "c")
	assert.Equal(t, 1, d.purge("b"))
	d.holds("a", "c")
	assert.Equal(t, 2, d.redrive(d.choose()))
	d.holds()
	_, coverage := d.list()
	assert.Zero(t, coverage.Size, "the gaps are resolved with the letters")
	assert.Len(t, d.records(d.group+"-retry-5s"), 2)
}

func TestAnOpenTransactionIsAShortfallAndLosesNothing(t *testing.T) {
	d := newApp(t).desk()
	d.fill("before")
	x := d.transactor(d.deadLetterTopic)
	x.begin("within")
	d.fill("behind")

	result, err := deadletter.Purge(t.Context(), d.choose(), nil)
	require.ErrorIs(t, err, deadletter.ErrIncomplete)
	assert.Equal(t, 1, result.Done)
	assert.Contains(t, result.Shortfall, "open transaction")

	require.NoError(t, x.CommitTxn())
	d.awaitEnd(d.deadLetterTopic, 4)
	d.holds("within", "behind")
}

func TestDeletedRecordsAreNoLetters(t *testing.T) {
	d := newApp(t).desk()
	d.fill("a", "b", "c", "d", "e")
	d.purge("a")
	d.purge("d")
	overtaken := d.choose()

	require.NoError(t, d.admin().DeleteRecords(d.deadLetterTopic, map[int32]int64{0: 2}))
	d.holds("c", "e")
	assert.Equal(t, 2, d.redrive(overtaken))
	d.holds()

	d.fill("f")
	whollyOvertaken := d.choose()
	d.fill("g")
	require.NoError(t, d.admin().DeleteRecords(d.deadLetterTopic, map[int32]int64{0: 6}))
	assert.Zero(t, d.redrive(whollyOvertaken))
	d.holds("g")
}

func TestATopicThatIsMadeAgainEndsAPassWithItsCause(t *testing.T) {
	d := newApp(t).desk()
	d.fill("a", "b")
	d.purge("a")
	selection := d.choose()
	d.deleteTopic(d.deadLetterTopic)
	d.createTopic(d.deadLetterTopic, 1, nil)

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
	d := newAppOn(newCluster(t)).desk()
	value := sarama.ByteEncoder(strings.Repeat("x", size))
	records := make([]*sarama.ProducerMessage, letters)
	for i := range records {
		records[i] = &sarama.ProducerMessage{Topic: d.deadLetterTopic, Value: value}
	}
	d.produce(func(cfg *sarama.Config) { cfg.Producer.Compression = sarama.CompressionGZIP }, records...)

	before := liveHeap()
	cursor, err := d.queue.Scan(t.Context(), deadletter.ReadOnly)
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
