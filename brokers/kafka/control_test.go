package kafka_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/deadletter"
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

func TestAFilterThatAHeldMessageCannotAnswerIsNoSilentMiss(t *testing.T) {
	a := newApp(t)
	a.consumer.Ordering, a.consumer.Retry = brokers.OrderStrict, brokers.RetryConfig{Delays: []time.Duration{time.Hour}}
	stop := a.start(func(*message.Message) error { return errDeclined })
	msg := text("a")
	brokers.SetKey(msg, "a")
	a.publish(msg)
	receive(t, a.retries)
	stop()

	waiting, err := a.open().Waiting("billing")
	require.NoError(t, err)
	byError, byKey := deadletter.Filter{Error: "declined"}, deadletter.Filter{Keys: []string{"a"}}
	_, coverage, err := deadletter.Groups(t.Context(), waiting, byError)
	require.NoError(t, err)
	assert.Contains(t, coverage.Shortfall, "not stored")
	require.ErrorIs(t, waiting.RetryNow(t.Context(), byError), deadletter.ErrIncomplete)
	_, coverage, err = deadletter.Groups(t.Context(), waiting, byKey)
	require.NoError(t, err)
	assert.Equal(t, deadletter.Coverage{Size: 1, Scanned: 1, Matched: 1}, coverage)

	require.NoError(t, waiting.RetryNow(t.Context(), byKey))
	a.start(func(*message.Message) error { return errDeclined })
	assert.Equal(t, 2, receive(t, a.deadLetters).Attempts)
}
