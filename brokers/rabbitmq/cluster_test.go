package rabbitmq_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/rabbitmq"
	"github.com/mulligan/mulligan/internal/testbrokers"
	"github.com/mulligan/mulligan/internal/testbrokers/server"
)

// cluster is one subtest's use of the three nodes.
type cluster struct {
	*server.Cluster
	t     *testing.T
	topic string
}

// useCluster restores the cluster when the test ends.
func useCluster(t *testing.T, nodes *server.Cluster, topic string) *cluster {
	c := &cluster{nodes, t, topic}
	t.Cleanup(c.restore)
	return c
}

func (c *cluster) restore() {
	for _, node := range c.Nodes {
		if node.Running() {
			require.NoError(c.t, node.Thaw())
		}
	}
	require.NoError(c.t, c.Revive(context.Background()))
}

// through returns a sandbox whose URL has only that node. The queues that it
// provisions have their leaders there.
func (c *cluster) through(node int) *sandbox {
	s := sandboxAt(c.t, c.Nodes[node].Env[testbrokers.EnvRabbitMQ])
	s.broker.URL, s.consumer.Topic = s.direct, c.topic
	return s
}

// whole returns a sandbox whose URL has every node.
func (c *cluster) whole() *sandbox {
	s := c.through(1)
	s.broker.URL = c.URL()
	return s
}

func (c *cluster) managed(node int) *sandbox {
	s := c.through(node)
	s.broker.ManagementURL = c.Nodes[node].Env[testbrokers.EnvRabbitMQManagement]
	return s
}

func (c *cluster) queue(suffix string) string { return c.topic + "-billing" + suffix }

func (s *sandbox) publisherOf(client *brokers.Client) message.Publisher {
	publisher, err := client.Publisher("main")
	require.NoError(s, err)
	return publisher
}

func TestCluster(t *testing.T) {
	if os.Getenv("MULLIGAN_TEST_CLUSTERS") == "" {
		t.Skip("it starts three nodes: run make clusters")
	}
	nodes := server.StartCluster(t, server.RabbitMQ)
	// RabbitMQ's failure detector polls every 5 s, and reports only a change. A node that is
	// frozen before the first poll is never reported, and nothing shows that a poll has been made.
	time.Sleep(10 * time.Second)

	t.Run("the node with the leaders freezes", func(t *testing.T) {
		testFrozenLeaders(t, useCluster(t, nodes, "frozen"))
	})
	t.Run("the node with the leaders loses its majority", func(t *testing.T) {
		testNoMajority(t, useCluster(t, nodes, "leading"), 0, (*server.Server).Stop)
	})
	t.Run("a follower is left alone", func(t *testing.T) {
		testNoMajority(t, useCluster(t, nodes, "following"), 1, (*server.Server).Stop)
	})
	t.Run("the other two nodes freeze", func(t *testing.T) {
		testNoMajority(t, useCluster(t, nodes, "surrounded"), 0, (*server.Server).Freeze)
	})
	t.Run("each node is killed or stopped in turn", func(t *testing.T) {
		testRolling(t, useCluster(t, nodes, "rolling"))
	})
	t.Run("queues are provisioned while a node is down", func(t *testing.T) {
		testProvisioningWithANodeDown(t, useCluster(t, nodes, "partial"))
	})
	t.Run("the node of a classic queue goes", func(t *testing.T) {
		testClassicQueue(t, useCluster(t, nodes, "classic"))
	})
}

func testFrozenLeaders(t *testing.T, c *cluster) {
	c.through(0).provision()
	c.through(0).addWaitQueues(3 * time.Second)
	worker, beside := c.whole(), c.through(1)
	var handled successes
	workerClient, besideClient := worker.serve(handled.handle), beside.serve(handled.handle)
	running := c.whole().publisher()
	require.NoError(t, running.Publish(c.topic, order("before")))
	worker.await("the first message", func() bool { return handled.distinct() == 1 })
	// It falls due before there are new leaders, and then sticks on its way to the old one.
	beside.publishRaw("", c.queue("-retry-3s"), amqp.Publishing{Headers: amqp.Table{"_watermill_message_uuid": "retry"}})
	require.NoError(t, c.Nodes[0].Freeze())

	var callers sync.WaitGroup
	defer callers.Wait()
	fresh := func(use func(*brokers.Client)) {
		cfg := brokers.Config{
			Brokers:   map[string]brokers.BrokerConfig{"main": worker.broker},
			Consumers: map[string]brokers.ConsumerConfig{"billing": worker.consumer},
		}
		callers.Go(func() {
			client, err := brokers.Open(t.Context(), cfg, rabbitmq.Driver(), brokers.WithLogger(slog.New(slog.DiscardHandler)))
			if assert.NoError(t, err) {
				defer client.Close()
				use(client)
			}
		})
	}
	callers.Go(func() { assert.NoError(t, running.Publish(c.topic, order("running")), "a running publisher") })
	fresh(func(client *brokers.Client) {
		publisher, _ := client.Publisher("main")
		assert.NoError(t, publisher.Publish(c.topic, order("fresh")), "a new publisher")
	})
	fresh(func(client *brokers.Client) {
		_, err := client.Stats(t.Context(), "billing")
		assert.NoError(t, err)
	})

	beside.awaitHealth(besideClient, "no leader")
	beside.awaitLog("no leader")
	callers.Wait()
	beside.awaitLog("receiving again")
	worker.awaitHealth(workerClient, c.Nodes[0].Addr+" does not answer: retries")
	worker.awaitLog("messages may be late")
	assert.NoError(t, worker.briefly(workerClient.Ready))
	assert.Nil(t, statsOf(t, c.whole().open()).Waiting)
	assert.Nil(t, statsOf(t, c.managed(1).open()).Waiting)
	c.whole().finding("host", fmt.Sprintf("host %q", c.Nodes[0].Addr), driver.Warning)
	newcomer := c.whole()
	newcomer.consumer.Topic = "newcomer"
	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Second)
	defer cancel()
	assert.ErrorContains(t, newcomer.open().Prepare(ctx), "a node has frozen")

	c.restore()
	worker.await("every message", func() bool { return handled.distinct() == 4 })
	worker.awaitHealthy(workerClient)
	beside.awaitHealthy(besideClient)
	worker.await("the count", func() bool { return assert.ObjectsAreEqual(new(0), statsOf(t, workerClient).Waiting) })
}

func testNoMajority(t *testing.T, c *cluster, survivor int, halt func(*server.Server) error) {
	c.through(0).provision()
	s := c.through(survivor)
	s.broker.Provision = false
	s.fill(c.queue("-retry-10m"), 5, 10)
	var handled successes
	client, operator := s.serve(handled.handle), s.open()
	monitor := s.open()
	statsOf(t, monitor) // it keeps that connection
	for _, node := range []int{2, 1 - survivor} {
		require.NoError(t, halt(c.Nodes[node]))
	}
	published := make(chan error, 1)
	go func() { published <- s.publisherOf(operator).Publish(c.topic, order("during")) }()

	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	var monitoring sync.WaitGroup
	monitoring.Go(func() {
		stats, err := monitor.Stats(ctx, "billing")
		assert.ErrorContains(t, err, "no majority", "on a kept connection: %+v", stats)
	})
	stats, err := operator.Stats(ctx, "billing")
	assert.ErrorContains(t, err, "no majority", "%+v", stats)
	monitoring.Wait()
	s.awaitHealth(client, "no majority")
	s.awaitLog("no majority")
	s.finding("majority", `consumer "billing"`, driver.Fault)
	assert.ErrorContains(t, next(t, published), "no majority")
	assert.ErrorContains(t, s.briefly(client.Ready), "no majority")

	c.restore()
	s.awaitHealthy(client)
	s.awaitLog("receiving again")
	s.awaitHealthy(operator)
	require.NoError(t, s.publisherOf(operator).Publish(c.topic, order("after")))
	s.await("a message", func() bool { return handled.distinct() > 0 })
	s.await("the count", func() bool { return assert.ObjectsAreEqual(new(5), statsOf(t, operator).Waiting) })
}

func testRolling(t *testing.T, c *cluster) {
	s := c.whole()
	var handled successes
	client := s.serve(handled.handle)
	publisher := s.publisherOf(client)
	var sent atomic.Int64
	ctx, stop := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop()
	for range 4 {
		callers.Go(func() {
			for ctx.Err() == nil && assert.NoError(t, publisher.Publish(c.topic, order(fmt.Sprint(sent.Add(1))))) {
				time.Sleep(time.Millisecond)
			}
		})
	}
	progress := func() {
		goal := handled.distinct() + 100
		s.await("progress", func() bool { return handled.distinct() > goal || t.Failed() })
	}
	for i, node := range c.Nodes {
		progress()
		if i == 1 {
			require.NoError(t, node.Shutdown(t.Context()))
		} else {
			require.NoError(t, node.Stop())
		}
		statsOf(t, client)
		progress()
		c.restore()
	}
	stop()
	callers.Wait()
	require.False(t, t.Failed())
	s.await("every message", func() bool { return handled.distinct() == int(sent.Load()) })
	s.awaitHealthy(client)
}

func testProvisioningWithANodeDown(t *testing.T, c *cluster) {
	require.NoError(t, c.Nodes[2].Shutdown(t.Context()))
	s := c.managed(1)
	s.declareQueue(c.queue("-dlq"), amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": -1, "x-quorum-initial-group-size": 1})
	s.provision()
	assert.Contains(t, s.finding("replicas", fmt.Sprintf("queue %q", c.queue("")), driver.Warning).Detail, server.RabbitMQNodeName(2))

	c.restore()
	s.await("the statistics", func() bool { return len(s.problems()) == 1 })
	assert.Contains(t, s.finding("replicas", fmt.Sprintf("queue %q", c.queue("-dlq")), driver.Warning).Cure, "rabbitmq-queues grow")

	// The node that was down must now make up the majority.
	require.NoError(t, c.Nodes[0].Stop())
	s.serve(decline)
	require.NoError(t, s.publisher().Publish(c.topic, order("1")))
	s.takeRaw(c.queue("-dlq"))
}

func testClassicQueue(t *testing.T, c *cluster) {
	c.through(0).declareQueue(c.queue(""), amqp.Table{"x-queue-type": "classic"})
	s := c.through(1)
	var handled successes
	client := s.serve(handled.handle)
	c.managed(1).finding("replicas", fmt.Sprintf("queue %q", c.queue("")), driver.Warning)
	require.NoError(t, c.Nodes[0].Stop())

	s.awaitHealth(client, "its node is frozen or down")
	ctx, cancel := context.WithTimeout(t.Context(), 15*time.Second)
	defer cancel()
	var callers sync.WaitGroup
	callers.Go(func() { assert.ErrorContains(t, client.Prepare(ctx), "its node is frozen or down") })
	_, err := client.Stats(ctx, "billing")
	assert.ErrorContains(t, err, "its node is frozen or down")
	callers.Wait()

	c.restore()
	s.awaitHealthy(client)
	require.NoError(t, s.publisherOf(client).Publish(c.topic, order("after")))
	s.await("the message", func() bool { return handled.distinct() == 1 })
}
