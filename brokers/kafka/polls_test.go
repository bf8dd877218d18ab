package kafka

import (
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
)

func TestAPartitionThatIsBehindWaitsForNoIdlePoll(t *testing.T) {
	for _, idle := range []polls{noPoll, longPoll, shortPoll, longPoll | shortPoll} {
		assert.Equal(t, backlogPoll, idle.next(true))
	}
}

func TestAPartitionThatHasCaughtUpWaitsForNoLongPoll(t *testing.T) {
	assert.Equal(t, shortPoll, longPoll.next(false))
}

func TestAPollIsShortWhereANodeWouldHoldRecordsBack(t *testing.T) {
	byDefault, inRack, inBulk := sarama.NewConfig(), sarama.NewConfig(), sarama.NewConfig()
	inRack.RackID, inBulk.Consumer.Fetch.Min = "a", 1000
	assert.Greater(t, longPoll.heldFor(byDefault), longPollWait/2)
	assert.Equal(t, inRack.Consumer.MaxWaitTime, longPoll.heldFor(inRack))
	assert.Equal(t, inBulk.Consumer.MaxWaitTime, longPoll.heldFor(inBulk))
}
