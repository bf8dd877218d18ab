package kafka_test

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/mulligan/mulligan/brokers/kafka"
)

func TestAWriteThatWaitsPastTheLeaseIsNeverMade(t *testing.T) {
	a := newApp(t)
	a.consumer.Retry.MaxAttempts, a.consumer.Lease = new(1), 4*time.Second
	a.publish(text("order"))
	direct := a.driver
	a.driver = a.proxiedDriver()
	started, cutOff := make(chan struct{}, 10), make(chan struct{})
	a.start(func(*message.Message) error {
		started <- struct{}{}
		<-cutOff
		return errDeclined
	})
	receive(t, started)
	a.proxy.Refuse(true)
	a.proxy.Cut()
	close(cutOff)

	a.driver = direct
	handler, seen := collect()
	a.start(handler)
	receive(t, seen)
	op := a.operator()
	op.awaitIdle()
	a.proxy.Refuse(false)
	a.awaitMembers(a.group, 2)
	op.assertLetters()
}

func TestAStaticMemberThatReturnsGetsAllItsPartitions(t *testing.T) {
	a, made := newApp(t), new(calls)
	a.consumer.Lease = 2 * timeLimit
	a.driver = kafka.Driver(kafka.WithConfig(func(cfg *sarama.Config) { cfg.Consumer.Group.InstanceId = "pod-0" }))
	stop := a.start(made.handle)
	a.produceTo(0, "before")
	a.awaitCalls(made, "before/1")
	stop()
	require.NoError(t, a.admin().CreatePartitions(a.topic, 2, nil, false))
	require.Eventually(t, func() bool {
		topics, err := a.admin().DescribeTopics([]string{a.topic})
		return err == nil && len(topics[0].Partitions) == 2
	}, timeLimit, 20*time.Millisecond)

	a.start(made.handle)
	a.produceTo(1, "added")
	a.awaitCalls(made, "added/1")
}

func appOnFake(t *testing.T, nodes int) (*app, *kfake.Cluster) {
	t.Parallel()
	fake, err := kfake.NewCluster(kfake.NumBrokers(nodes))
	require.NoError(t, err)
	t.Cleanup(fake.Close)
	return newAppOn(clusterAt(t, "kafka://"+strings.Join(fake.ListenAddrs(), ","))), fake
}

func TestAQuotaOnWritingHoldsUpNoCommit(t *testing.T) {
	a, fake := appOnFake(t, 1)
	client, made, other := a.open(), new(calls), uniqueName()
	stop := a.startOn(client, made.handle)
	publisher, err := client.Publisher("main")
	require.NoError(t, err)
	require.NoError(t, publisher.Publish(a.topic, text("first")))
	a.awaitCalls(made, "first/1")

	fake.ControlKey(int16(kmsg.Produce), func(request kmsg.Request) (kmsg.Response, error, bool) {
		response := request.ResponseKind().(*kmsg.ProduceResponse)
		response.ThrottleMillis = 60_000
		response.Topics = []kmsg.ProduceResponseTopic{{Topic: other, Partitions: []kmsg.ProduceResponseTopicPartition{{}}}}
		return response, nil, true
	})
	require.NoError(t, publisher.Publish(other, text("over the quota")))
	stop()
	require.NoError(t, client.Close())
	offset, _ := a.committed(a.group, a.topic)
	assert.EqualValues(t, 1, offset)
}

// A node that was frozen through an election answers for a moment as if it still led.
func TestAFormerLeadersShortLogRewindsNothing(t *testing.T) {
	a, fake := appOnFake(t, 2)
	a.broker.ReplicationFactor = 1
	op, made := a.operator(), new(calls)
	a.publish(text("before the election"))
	client, err := kgo.NewClient(kgo.SeedBrokers(fake.ListenAddrs()...))
	require.NoError(t, err)
	old, err := kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), client)
	require.NoError(t, err)
	client.Close()
	former := fake.LeaderFor(a.topic, 0)
	require.NoError(t, fake.MoveTopicPartition(a.topic, 0, 1-former))
	a.publish(text("after it"))
	stop := a.start(made.handle)
	op.awaitIdle()
	stop()

	var caughtUp atomic.Bool
	fake.ControlKey(int16(kmsg.Metadata), func(r kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		request, response := r.(*kmsg.MetadataRequest), *old
		response.Version = request.Version
		response.Topics = slices.DeleteFunc(slices.Clone(old.Topics), func(topic kmsg.MetadataResponseTopic) bool {
			return !slices.ContainsFunc(request.Topics, func(asked kmsg.MetadataRequestTopic) bool { return *asked.Topic == *topic.Topic })
		})
		return &response, nil, !caughtUp.Load()
	})
	fake.ControlKey(int16(kmsg.ListOffsets), func(r kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		if caughtUp.Load() || fake.CurrentNode() != former {
			return nil, nil, false
		}
		response := r.ResponseKind().(*kmsg.ListOffsetsResponse)
		for _, topic := range r.(*kmsg.ListOffsetsRequest).Topics {
			var listed kmsg.ListOffsetsResponseTopicPartition
			if topic.Topic == a.topic && topic.Partitions[0].Timestamp == sarama.OffsetNewest {
				listed.Offset = 1
				caughtUp.Store(true)
			}
			response.Topics = append(response.Topics, kmsg.ListOffsetsResponseTopic{Topic: topic.Topic, Partitions: []kmsg.ListOffsetsResponseTopicPartition{listed}})
		}
		return response, nil, true
	})
	a.start(made.handle)
	require.Eventually(t, caughtUp.Load, timeLimit, 20*time.Millisecond)
	a.publish(text("last"))
	a.awaitCalls(made, "last/1")
	op.awaitIdle()
	assert.ElementsMatch(t, firstAttempts("before the election", "after it", "last"), made.list())
}
