package scan

import (
	"bytes"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers/kafka/internal/fetch"
)

func newSnapshot(start, end int64) *snapshot {
	return &snapshot{topic: "dlq", topicID: "q1Sh-9_ISia_zwGINzRvyQ", ranges: []fetch.Range{{Start: start, End: end}}}
}

func removalRecord(snap *snapshot, key string, partition, from, to int) *sarama.ConsumerMessage {
	return &sarama.ConsumerMessage{Key: []byte(key), Value: fmt.Appendf(nil, `{"v":1,"topic_id":%q,"partition":%d,"spans":[[%d,%d]]}`, snap.topicID, partition, from, to)}
}

func TestRemovalVersion1(t *testing.T) {
	golden, err := os.ReadFile("../../testdata/mark-v1.json")
	require.NoError(t, err)
	snap, seen := newSnapshot(0, 200), newRemovalSet()

	written := snap.removalsFor(map[int32]spans{0: {{125, 126}, {100, 120}, {0, 100}}})
	require.Len(t, written, 1)
	assert.Equal(t, "dlq-resolved", written[0].Topic)
	assert.EqualValues(t, bytes.TrimSpace(golden), written[0].Value)

	seen.add(&sarama.ConsumerMessage{Value: golden})
	assert.Equal(t, map[int32]spans{0: {{0, 120}, {125, 126}}}, seen.removedIn(snap))
}

func TestRemovalVersion2(t *testing.T) {
	golden, err := os.ReadFile("../../testdata/mark-v2.json")
	require.NoError(t, err)
	snap, seen := &snapshot{topic: "dlq"}, newRemovalSet()
	last := witnessOf(&sarama.ConsumerMessage{
		Offset: 130, Timestamp: time.UnixMilli(1772359200000), Key: []byte("k"), Value: []byte("order"),
		Headers: []*sarama.RecordHeader{{Key: []byte("name"), Value: []byte("value")}},
	})

	written := snap.removalsAt(0, last, spans{{125, 126}, {0, 120}})
	require.Len(t, written, 1)
	assert.EqualValues(t, bytes.TrimSpace(golden), written[0].Value)

	seen.add(&sarama.ConsumerMessage{Value: golden})
	assert.Empty(t, seen.removedIn(snap), "until its witness is checked")
	assert.Equal(t, map[removalScope]spans{{witness: last}: {{0, 120}, {125, 126}}}, seen.unverifiedIn(snap))
}

func TestARemovalThatCannotBeReadHidesNothingAndIsKept(t *testing.T) {
	snap, seen := newSnapshot(0, 200), newRemovalSet()
	for _, value := range []string{"", "{", `{"v":1,"spans":"all"}`, `{"v":2,"topic_id":"` + snap.topicID + `","spans":[[0,9]]}`} {
		seen.add(&sarama.ConsumerMessage{Value: []byte(value)})
	}
	assert.Empty(t, seen.removedIn(snap))
	assert.Empty(t, seen.keys)
}

func TestARemovalIsObsoleteOnlyOnceAllItsLettersAreKnownToBeGone(t *testing.T) {
	snap, seen := newSnapshot(100, 200), newRemovalSet()
	seen.add(removalRecord(snap, "gone", 0, 90, 100))
	seen.add(removalRecord(snap, "partly gone", 0, 90, 101))
	seen.add(removalRecord(snap, "newer than the snapshot", 0, 200, 201))
	seen.add(removalRecord(snap, "in a new partition", 1, 0, 1))

	obsolete, current := seen.classifyKeys(snap)
	assert.Equal(t, []string{"gone"}, obsolete)
	assert.Len(t, current, 3)
}

func TestARemovalForEachLetterTakesBoundedMemory(t *testing.T) {
	const letters = mostKeys + 1000
	snap, seen := newSnapshot(0, letters), newRemovalSet()
	for i := range letters {
		seen.add(removalRecord(snap, fmt.Sprint(i), 0, i, i+1))
	}
	assert.Len(t, seen.keys, mostKeys)
	assert.Less(t, cap(seen.removed[removalScope{topicID: snap.topicID}]), 100)
	assert.Equal(t, spans{{0, letters}}, seen.removedIn(snap)[0])
}
