package fetch

import (
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
)

// Kafka 4 no longer takes this format, but still serves what it has stored in it.
func TestRecordsFromBeforeHeadersAreRead(t *testing.T) {
	old := func(offset int64, value string) *sarama.MessageBlock {
		return &sarama.MessageBlock{Offset: offset, Msg: &sarama.Message{Version: 1, Value: []byte(value)}}
	}
	compressed := old(9, "")
	compressed.Msg.Set = &sarama.MessageSet{Messages: []*sarama.MessageBlock{old(0, "read already"), old(1, "a"), old(2, "b")}}
	block := &sarama.FetchResponseBlock{RecordsSet: []*sarama.Records{{MsgSet: &sarama.MessageSet{Messages: []*sarama.MessageBlock{compressed, old(10, "c")}}}}}

	unread, got := Range{Start: 8, End: NoEnd}, map[int64]string{}
	for _, record := range Unpack(block, &unread) {
		got[record.Offset] = string(record.Value)
	}
	assert.Equal(t, map[int64]string{8: "a", 9: "b", 10: "c"}, got)
	assert.EqualValues(t, 11, unread.Start)
}

func TestAnEmptyAnswerSkipsNothing(t *testing.T) {
	unread := Range{Start: 8, End: NoEnd}
	assert.Empty(t, Unpack(&sarama.FetchResponseBlock{HighWaterMarkOffset: 20, LastStableOffset: 20}, &unread))
	assert.EqualValues(t, 8, unread.Start)
}
