package kafka_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// This is a stored format.
func TestANoteIsARecordAmongTheRemovals(t *testing.T) {
	a := newApp(t)
	op := a.operator()
	op.fill("a", "b")
	client := a.open()
	pause, err := client.Pause(t.Context(), "billing", time.Hour, "ana", "")
	require.NoError(t, err)
	require.NoError(t, client.Resume(t.Context(), "billing"))

	records := a.records(a.deadLetterTopic + "-resolved")
	require.Len(t, records, 2)
	key := "note:" + a.group + ":pause"
	value := fmt.Sprintf(`note {"v":1,"since":%q,"until":%q,"by":"ana","reason":""}`, pause.Since.Format(time.RFC3339Nano), pause.Until.Format(time.RFC3339Nano))
	assert.Equal(t, []string{key, value, key}, []string{string(records[0].Key), string(records[0].Value), string(records[1].Key)})
	assert.Nil(t, records[1].Value)

	// Removing letters rewrites that topic's removals, and leaves the notes.
	a.produce(func(*sarama.Config) {}, &sarama.ProducerMessage{Topic: records[0].Topic, Key: sarama.StringEncoder(key), Value: sarama.StringEncoder(value)})
	assert.Equal(t, 2, op.purge())
	assert.Equal(t, &pause, op.stats().Paused)
}
