package kafka_test

import (
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
)

func (a *app) produceTo(partition int32, payload string) {
	a.produce(func(cfg *sarama.Config) { cfg.Producer.Partitioner = sarama.NewManualPartitioner },
		&sarama.ProducerMessage{Topic: a.topic, Partition: partition, Value: sarama.StringEncoder(payload)})
}

func TestNewGroupThatStartsAtTheNewestSkipsOnlyWhatCameBefore(t *testing.T) {
	a := newApp(t)
	a.createTopic(a.topic, 2, nil)
	a.consumer.Start = brokers.StartNewest
	a.produceTo(0, "old")
	a.produceTo(1, "old")
	client := a.open()
	require.NoError(t, client.Prepare(t.Context()))
	backlogIs := func(want int) func() bool {
		return func() bool {
			stats, err := client.Stats(t.Context(), "billing")
			return err == nil && stats.Backlog != nil && *stats.Backlog == want
		}
	}
	require.Eventually(t, backlogIs(0), timeLimit, 50*time.Millisecond)

	handler, seen := collect()
	stop := a.start(handler)
	a.produceTo(0, "new")
	assert.Equal(t, "new", string(receive(t, seen).Payload))
	stop()

	require.NoError(t, a.admin().CreatePartitions(a.topic, 3, nil, false))
	require.Eventually(t, func() bool {
		topics, err := a.admin().DescribeTopics([]string{a.topic})
		return err == nil && len(topics[0].Partitions) == 3
	}, timeLimit, 50*time.Millisecond)
	a.produceTo(1, "in an idle partition")
	a.produceTo(2, "in an added partition")
	a.start(handler)
	assert.ElementsMatch(t, []string{"in an idle partition", "in an added partition"},
		[]string{string(receive(t, seen).Payload), string(receive(t, seen).Payload)})
}

func TestNewGroupThatIsSlowToJoinSkipsNothingOnceSubscribeHasReturned(t *testing.T) {
	a := newApp(t)
	a.createTopic(a.topic, 1, nil)
	a.consumer.Start, a.consumer.Queue = brokers.StartNewest, a.topic+"-group"
	require.NoError(t, a.open().Prepare(t.Context()))

	// A member that joins and falls silent holds up the next join until its session ends.
	coordinator, err := a.admin().Coordinator(a.consumer.Queue)
	require.NoError(t, err)
	join := &sarama.JoinGroupRequest{Version: 2, GroupId: a.consumer.Queue, SessionTimeout: 6000, RebalanceTimeout: 6000, ProtocolType: "consumer"}
	require.NoError(t, join.AddGroupProtocolMetadata("range", &sarama.ConsumerGroupMemberMetadata{Topics: []string{"other"}}))
	joined, err := coordinator.JoinGroup(join)
	require.NoError(t, err)
	require.Equal(t, sarama.ErrNoError, joined.Err)

	handler, seen := collect()
	stop := a.start(handler)
	a.produceTo(0, "first")
	stop()
	a.start(handler)
	a.produceTo(0, "second")
	assert.ElementsMatch(t, []string{"first", "second"}, []string{string(receive(t, seen).Payload), string(receive(t, seen).Payload)})
}

func TestStartLeavesTheOffsetsOfAnExistingGroup(t *testing.T) {
	a := newApp(t)
	a.publish(text("handled"))
	handler, seen := collect()
	stop := a.start(handler)
	receive(t, seen)
	stop()

	a.publish(text("waiting"))
	a.consumer.Start = brokers.StartNewest
	a.start(handler)
	assert.Equal(t, "waiting", receive(t, seen).UUID)
}
