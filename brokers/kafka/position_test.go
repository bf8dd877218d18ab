package kafka_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (c *cluster) deleteBelow(topic string, offset int64) {
	require.NoError(c.t, c.admin().DeleteRecords(topic, map[int32]int64{0: offset}))
}

func TestRecordsThatRetentionTakesUnreadAreLoggedAndCounted(t *testing.T) {
	a := newApp(t)
	log, op, made := a.keepLog(), a.operator(), new(calls)
	stop := a.start(made.handle)
	a.produce(nil, bare(a.topic, "first")...)
	a.awaitCalls(made, "first/1")
	stop()
	a.produce(nil, bare(a.topic, append(numbered("unread", 100), "kept")...)...)
	a.deleteBelow(a.topic, 101)

	statsJSON := func() string {
		text, err := json.Marshal(op.stats())
		require.NoError(t, err)
		return string(text)
	}
	assert.Contains(t, statsJSON(), `"missed":100`)
	a.start(made.handle)
	a.awaitCalls(made, "kept/1")
	op.awaitIdle()
	assert.Equal(t, firstAttempts("first", "kept"), made.list())
	assert.Regexp(t, `Kafka deleted records before this consumer had finished them.* missed=100 `, log.String())
	assert.NotContains(t, statsJSON(), "missed")
}

func TestANewGroupMissesNothingOfATopicThatRetentionHasCut(t *testing.T) {
	a := newApp(t)
	log, op, made := a.keepLog(), a.operator(), new(calls)
	a.produce(nil, bare(a.topic, "gone", "kept")...)
	a.deleteBelow(a.topic, 1)
	a.start(made.handle)
	a.awaitCalls(made, "kept/1")
	op.awaitIdle()
	assert.NotContains(t, log.String(), "missed")
}

func TestWhatSurvivesACutBetweenTwoHeldRecordsKeepsItsState(t *testing.T) {
	s := newStrictApp(t, 5*time.Minute)
	log := s.keepLog()
	stop := s.start(s.handle)
	s.produce(nil, bare(s.topic, append(append(append([]string{"stuck early"}, numbered("a", 10)...), "stuck late"), numbered("b", 80)...)...)...)
	s.next(90)
	receive(t, s.retries)
	receive(t, s.retries)
	stop()
	s.deleteBelow(s.topic, 5)

	s.fixed.Store(true)
	s.start(s.handle)
	s.produce(nil, bare(s.topic, "last")...)
	assert.Equal(t, []string{"last"}, s.next(1))
	require.Eventually(t, func() bool { return *s.stats().Backlog == 0 }, timeLimit, 50*time.Millisecond)
	assert.Equal(t, 1, *s.stats().Waiting, "the later one is still held")
	assert.Empty(t, s.handled)
	assert.Contains(t, log.String(), " missed=1 ")
}

func TestAddedPartitionsAreReadWithinAMinute(t *testing.T) {
	for name, stockLeads := range map[string]bool{"alone": false, "in a group that stock Watermill leads": true} {
		t.Run(name, func(t *testing.T) {
			a := newApp(t)
			a.operator()
			made := new(calls)
			if stockLeads {
				messages, _ := a.stockSubscribe(a.group)
				go func() {
					for msg := range messages {
						_ = made.handle(msg) // none fails
						msg.Ack()
					}
				}()
				a.awaitMembers(a.group, 1)
			}
			a.start(made.handle)
			a.produce(nil, bare(a.topic, "before")...)
			a.awaitCalls(made, "before/1")
			if stockLeads {
				a.awaitMembers(a.group, 2)
			}

			require.NoError(t, a.admin().CreatePartitions(a.topic, 3, nil, false))
			require.Eventually(t, func() bool {
				topics, err := a.admin().DescribeTopics([]string{a.topic})
				return err == nil && len(topics[0].Partitions) == 3
			}, timeLimit, 20*time.Millisecond)
			a.produceTo(1, "one")
			a.produceTo(2, "two")
			a.awaitCalls(made, "one/1", "two/1")
		})
	}
}
