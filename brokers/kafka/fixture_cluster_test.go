package kafka_test

import (
	"crypto/rand"
	"errors"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/brokertest"
	"github.com/mulligan/mulligan/brokers/kafka"
	"github.com/mulligan/mulligan/internal/testbrokers"
	"github.com/mulligan/mulligan/internal/testbrokers/tcpproxy"
)

const timeLimit = time.Minute

func TestMain(m *testing.M) {
	// The first fetch of a client with sarama's default settings starts one ticker for the life of the process.
	ticker := goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick")
	// The circuit breaker of sarama's producer, once it trips, sleeps for 10 s and cannot be woken.
	breaker := goleak.IgnoreAnyFunction("github.com/eapache/go-resiliency/breaker.(*Breaker).timer")
	goleak.VerifyTestMain(m, append(brokertest.LeakOptions(), ticker, breaker)...)
}

// cluster is a test's access to Kafka, beside the driver's.
type cluster struct {
	t       *testing.T
	url     string
	seeds   []string
	proxy   *tcpproxy.Proxy
	connect func() (sarama.ClusterAdmin, error)
}

func newCluster(t *testing.T) *cluster { return clusterAt(t, testbrokers.Kafka(t)) }

func clusterAt(t *testing.T, url string) *cluster {
	c := &cluster{t: t, url: url, seeds: strings.Split(strings.TrimPrefix(url, "kafka://"), ",")}
	c.proxy = tcpproxy.New(t, c.seeds[0])
	c.connect = sync.OnceValues(func() (sarama.ClusterAdmin, error) {
		admin, err := sarama.NewClusterAdmin(c.seeds, sarama.NewConfig())
		if err == nil {
			t.Cleanup(func() { _ = admin.Close() })
		}
		return admin, err
	})
	return c
}

func (c *cluster) admin() sarama.ClusterAdmin {
	admin, err := c.connect()
	require.NoError(c.t, err)
	return admin
}

// Dial sends the driver through the proxy, whatever address Kafka advertises.
func (c *cluster) Dial(network, _ string) (net.Conn, error) { return net.Dial(network, c.proxy.Addr()) }

func (c *cluster) proxiedDriver() brokers.Driver {
	return kafka.Driver(kafka.WithConfig(func(cfg *sarama.Config) {
		cfg.Net.Proxy.Enable, cfg.Net.Proxy.Dialer = true, c
	}))
}

func (c *cluster) fixture() brokertest.Fixture {
	return brokertest.Fixture{
		Driver: c.proxiedDriver(),
		Broker: brokers.BrokerConfig{URL: c.url, Partitions: 1},
		PublishBare: func(topic, payload string) {
			c.produce(nil, &sarama.ProducerMessage{Topic: topic, Value: sarama.StringEncoder(payload)})
		},
		CreateQueue: func(name string) { c.createTopic(name, 1, nil) },
		DeleteQueue: c.deleteTopic,
		SetReachable: func(reachable bool) {
			if c.proxy.Refuse(!reachable); !reachable {
				c.proxy.Cut()
			}
		},
	}
}

func uniqueName() string { return "k" + strings.ToLower(rand.Text()[:10]) }

func (c *cluster) createTopic(name string, partitions int32, settings map[string]*string) {
	detail := &sarama.TopicDetail{NumPartitions: partitions, ReplicationFactor: 1, ConfigEntries: settings}
	require.NoError(c.t, c.admin().CreateTopic(name, detail, false))
	c.awaitTopic(name, true)
}

func (c *cluster) deleteTopic(name string) {
	require.NoError(c.t, c.admin().DeleteTopic(name))
	c.awaitTopic(name, false)
}

func (c *cluster) awaitTopic(name string, exists bool) {
	require.Eventually(c.t, func() bool {
		topics, err := c.admin().DescribeTopics([]string{name})
		return err == nil && errors.Is(topics[0].Err, sarama.ErrNoError) == exists
	}, timeLimit, 20*time.Millisecond)
}

func plainConfig() *sarama.Config {
	cfg := sarama.NewConfig()
	cfg.Metadata.Full = false
	cfg.Producer.RequiredAcks, cfg.Producer.Return.Successes = sarama.WaitForAll, true
	cfg.Producer.Retry.Max = 50
	cfg.Consumer.MaxWaitTime = 50 * time.Millisecond
	return cfg
}

func (c *cluster) produce(edit func(*sarama.Config), records ...*sarama.ProducerMessage) {
	cfg := plainConfig()
	if edit != nil {
		edit(cfg)
	}
	producer, err := sarama.NewSyncProducer(c.seeds, cfg)
	require.NoError(c.t, err)
	defer producer.Close()
	require.NoError(c.t, producer.SendMessages(records))
}

// records returns all that topic holds now, partition by partition.
func (c *cluster) records(topic string) (all []*sarama.ConsumerMessage) {
	client, err := sarama.NewClient(c.seeds, plainConfig())
	require.NoError(c.t, err)
	defer client.Close()
	consumer, err := sarama.NewConsumerFromClient(client)
	require.NoError(c.t, err)
	defer consumer.Close()
	partitions, err := client.Partitions(topic)
	require.NoError(c.t, err)
	for _, partition := range slices.Sorted(slices.Values(partitions)) {
		// The leader of a new partition is announced a moment before it serves.
		var reader sarama.PartitionConsumer
		require.Eventually(c.t, func() bool {
			reader, err = consumer.ConsumePartition(topic, partition, sarama.OffsetOldest)
			return !errors.Is(err, sarama.ErrNotLeaderForPartition)
		}, timeLimit, 20*time.Millisecond)
		require.NoError(c.t, err)
		start, err := client.GetOffset(topic, partition, sarama.OffsetOldest)
		require.NoError(c.t, err)
		for range reader.HighWaterMarkOffset() - start {
			all = append(all, receive(c.t, reader.Messages()))
		}
		require.NoError(c.t, reader.Close())
	}
	return all
}

func (c *cluster) committed(group, topic string) (offset int64, metadata string) {
	response, err := c.admin().ListConsumerGroupOffsets(group, map[string][]int32{topic: {0}})
	require.NoError(c.t, err)
	block := response.GetBlock(topic, 0)
	return block.Offset, block.Metadata
}

// awaitMembers waits until group has settled with that many members.
func (c *cluster) awaitMembers(group string, members int) {
	require.Eventually(c.t, func() bool {
		groups, err := c.admin().DescribeConsumerGroups([]string{group})
		return err == nil && groups[0].State == "Stable" && len(groups[0].Members) == members
	}, timeLimit, 50*time.Millisecond)
}

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(timeLimit):
		t.Fatalf("nothing arrived in %v", timeLimit)
		panic("unreachable")
	}
}
