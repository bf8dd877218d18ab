package kafka_test

import (
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
)

func TestAWaitPastTheLongestTierGoesOnInHopsAfterARestart(t *testing.T) {
	const age = 25 * time.Hour
	op := newApp(t).operator()
	topic, now := op.group+"-retry-24h", time.Now().UTC().Truncate(time.Second)
	waiting := deadletter.Record{
		Version: 1, ID: deadletter.NewID(""), Topic: op.topic, Consumer: "billing", Attempts: 1, FailedAt: now.Add(-age), RetryAt: now.Add(48 * time.Hour),
	}
	first := aged(age, bare(topic, "patient"))[0]
	first.Headers = []sarama.RecordHeader{{Key: []byte(deadletter.RecordHeader), Value: waiting.Encode(deadletter.MaxRecordSize)}}
	op.produce(nil, first)

	var seen calls
	stop := op.start(seen.handle)
	require.Eventually(t, func() bool { return len(op.records(topic)) == 2 }, timeLimit, 200*time.Millisecond)
	stop()
	assert.Empty(t, seen.list())
	assert.Equal(t, []int{0, 1}, op.depths())
}
