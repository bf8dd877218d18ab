package kafka_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAWaitPastTheLongestTierGoesOnInHopsAfterARestart(t *testing.T) {
	op := newApp(t).operator()
	op.createLongRetryTopics()
	topic := op.group + "-retry-24h"
	op.produce(nil, op.waitingRetry(topic, "patient", 25*time.Hour, time.Now().Add(48*time.Hour)))

	var seen calls
	stop := op.start(seen.handle)
	require.Eventually(t, func() bool { return len(op.records(topic)) == 2 }, timeLimit, 200*time.Millisecond)
	stop()
	assert.Empty(t, seen.list())
	assert.Equal(t, []int{0, 1}, op.depths())
}
