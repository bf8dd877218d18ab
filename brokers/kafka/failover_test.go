package kafka_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/internal/testbrokers/server"
)

// threeNodes is an app on a cluster that the test may break.
type threeNodes struct {
	*app
	servers *server.Cluster
}

func TestCluster(t *testing.T) {
	if os.Getenv("MULLIGAN_TEST_CLUSTERS") == "" {
		t.Skip("breaks a cluster for minutes: run make clusters")
	}
	servers := server.StartCluster(t, server.Kafka)
	for _, test := range []struct {
		name string
		run  func(*testing.T, threeNodes)
	}{
		{"a frozen first seed fails nothing", frozenSeedFailsNothing},
		{"a node that is down fails no first publish", firstPublishesPass},
		{"a new coordinator knows the same members", membersOutliveTheirCoordinator},
		{"topics made while a node is down have all their replicas", provisionedWhileDown},
		{"an unclean election skips no new record", uncleanElection},
		{"a publish and a measuring outlast a failover", callsOutlastAFailover},
		{"a partition with no leader holds up no other", leaderlessPartition},
		{"health gives the present cause of a blocked write", blockedWrite},
	} {
		t.Run(test.name, func(t *testing.T) {
			for _, node := range servers.Nodes {
				_ = node.Thaw() // it may be stopped
			}
			require.NoError(t, servers.Revive(t.Context()))
			c := threeNodes{newAppOn(clusterAt(t, servers.URL())), servers}
			c.awaitInSync()
			test.run(t, c)
		})
	}
}

func (c threeNodes) node(id int32) *server.Server { return c.servers.Nodes[id-1] }

// withAdmin connects afresh, since sarama's admin does not outlast the loss of a node.
func (c threeNodes) withAdmin(use func(sarama.ClusterAdmin) bool) {
	c.t.Helper()
	require.Eventually(c.t, func() bool {
		cfg := sarama.NewConfig()
		cfg.Net.ReadTimeout = 5 * time.Second
		admin, err := sarama.NewClusterAdmin(c.seeds, cfg)
		if err != nil {
			return false
		}
		defer admin.Close()
		return use(admin)
	}, 2*timeLimit, 200*time.Millisecond)
}

// awaitPartitions waits until the partitions of the topics, or of all, each satisfy ok.
func (c threeNodes) awaitPartitions(ok func(*sarama.PartitionMetadata) bool, topics ...string) {
	c.t.Helper()
	c.withAdmin(func(admin sarama.ClusterAdmin) bool {
		described, err := admin.DescribeTopics(topics)
		return err == nil && !slices.ContainsFunc(described, func(topic *sarama.TopicMetadata) bool {
			return len(topic.Partitions) == 0 || slices.ContainsFunc(topic.Partitions, func(p *sarama.PartitionMetadata) bool { return !ok(p) })
		})
	})
}

func (c threeNodes) awaitInSync() {
	c.awaitPartitions(func(p *sarama.PartitionMetadata) bool { return p.Leader >= 0 && len(p.Isr) == len(p.Replicas) })
}

// place creates a topic with a list of replicas for each partition, its leader first.
func (c threeNodes) place(topic string, settings map[string]*string, replicas ...[]int32) {
	detail := &sarama.TopicDetail{NumPartitions: -1, ReplicationFactor: -1, ReplicaAssignment: map[int32][]int32{}, ConfigEntries: settings}
	for partition, nodes := range replicas {
		detail.ReplicaAssignment[int32(partition)] = nodes
	}
	c.withAdmin(func(admin sarama.ClusterAdmin) bool { return admin.CreateTopic(topic, detail, false) == nil })
	c.awaitPartitions(func(p *sarama.PartitionMetadata) bool { return p.Leader >= 0 }, topic)
}

func (c threeNodes) members() (ids []string) {
	c.withAdmin(func(admin sarama.ClusterAdmin) bool {
		groups, err := admin.DescribeConsumerGroups([]string{c.group})
		if err != nil || groups[0].State != "Stable" {
			return false
		}
		for id := range groups[0].Members {
			ids = append(ids, id)
		}
		return true
	})
	return ids
}

func keyed(payload string) *message.Message {
	msg := text(payload)
	brokers.SetKey(msg, payload)
	return msg
}

func (c threeNodes) publisherOf(client *brokers.Client) message.Publisher {
	publisher, err := client.Publisher("main")
	require.NoError(c.t, err)
	return publisher
}

func frozenSeedFailsNothing(t *testing.T, c threeNodes) {
	c.place(c.topic, nil, []int32{1, 2, 3}, []int32{2, 3, 1}, []int32{3, 1, 2})
	made := new(calls)
	c.start(made.handle)
	publisher := c.publisher()
	require.NoError(t, publisher.Publish(c.topic, keyed("before")))
	c.awaitCalls(made, "before/1")

	require.NoError(t, c.node(1).Freeze())
	var callers sync.WaitGroup
	callers.Go(func() {
		client, err := c.tryOpen()
		if assert.NoError(t, err) {
			_, err = client.Stats(t.Context(), "billing")
			assert.NoError(t, err)
		}
	})
	payloads := append([]string{"poison"}, numbered("during", 150)...)
	for _, payload := range payloads {
		callers.Go(func() { assert.NoError(t, publisher.Publish(c.topic, keyed(payload))) })
		time.Sleep(100 * time.Millisecond)
	}
	callers.Wait()
	c.awaitCalls(made, firstAttempts(payloads...)...)
	assert.Equal(t, "poison", string(receive(t, c.deadLetters).Payload))
}

func firstPublishesPass(t *testing.T, c threeNodes) {
	c.place(c.topic, nil, []int32{1, 2, 3})
	c.broker.Provision = false
	require.NoError(t, c.node(1).Shutdown(t.Context()))
	for _, payload := range numbered("process", 28) {
		client := c.open()
		assert.NoError(t, c.publisherOf(client).Publish(c.topic, text(payload)))
		require.NoError(t, client.Close())
	}
}

func membersOutliveTheirCoordinator(t *testing.T, c threeNodes) {
	c.broker.Partitions = 4
	made := new(calls)
	c.start(made.handle)
	c.start(made.handle)
	require.Eventually(t, func() bool { return len(c.members()) == 2 }, timeLimit, 100*time.Millisecond)
	before, publisher := c.members(), c.publisher()
	var coordinator int32
	c.withAdmin(func(admin sarama.ClusterAdmin) bool {
		node, err := admin.Coordinator(c.group)
		if err == nil {
			coordinator = node.ID()
		}
		return err == nil
	})

	require.NoError(t, c.node(coordinator).Stop())
	payloads := numbered("after", 40)
	for _, payload := range payloads {
		require.NoError(t, publisher.Publish(c.topic, keyed(payload)))
	}
	c.awaitCalls(made, firstAttempts(payloads...)...)
	c.operator().awaitIdle()
	assert.ElementsMatch(t, before, c.members())
	assert.Len(t, made.list(), len(payloads), "nothing is repeated")
}

func provisionedWhileDown(t *testing.T, c threeNodes) {
	c.place(c.topic, nil, []int32{1, 2, 3})
	short := threeNodes{newAppOn(c.cluster), c.servers}
	short.place(short.topic, nil, []int32{1, 2, 3})
	short.place(short.group+"-retry-5s", nil, []int32{1, 2})
	require.NoError(t, c.node(3).Shutdown(t.Context()))
	c.awaitPartitions(func(p *sarama.PartitionMetadata) bool { return len(p.Isr) == 2 }, c.topic)

	brandNew := threeNodes{newAppOn(c.cluster), c.servers}
	for _, service := range []threeNodes{c, brandNew} {
		service.operator()
		for topic := range service.plan() {
			c.awaitPartitions(func(p *sarama.PartitionMetadata) bool {
				assert.Len(t, p.Replicas, 3, topic)
				return true
			}, topic)
		}
		assert.Empty(t, service.examine())
	}

	short.operator()
	findings := slices.DeleteFunc(short.examine(), func(f brokers.Finding) bool { return f.Check != "replicas" })
	require.Len(t, findings, 1)
	assert.Equal(t, driver.Fault, findings[0].Verdict)
	assert.Contains(t, findings[0].Detail, "min.insync.replicas is 2, so no waiting retries can be written while one of its nodes is down")
	assert.Contains(t, findings[0].Cure, short.group+"-retry-5s 3 replicas")

	tooMany := newAppOn(c.cluster)
	tooMany.broker.ReplicationFactor = 4
	assert.ErrorContains(t, tooMany.open().Prepare(t.Context()), "too few nodes up for 4 replicas")
}

func uncleanElection(t *testing.T, c threeNodes) {
	c.place(c.topic, map[string]*string{"unclean.leader.election.enable": new("true"), "min.insync.replicas": new("1")}, []int32{1, 2})
	log, made := c.keepLog(), new(calls)
	stop := c.start(made.handle)
	send := func(prefix string, count int) []string {
		var msgs []*message.Message
		for _, payload := range numbered(prefix, count) {
			msgs = append(msgs, text(payload))
		}
		c.publish(msgs...)
		return firstAttempts(numbered(prefix, count)...)
	}
	c.awaitCalls(made, send("replicated", 50)...)
	require.NoError(t, c.node(2).Shutdown(t.Context()))
	c.awaitCalls(made, send("on one node", 100)...)
	stop()

	require.NoError(t, c.node(1).Stop())
	require.NoError(t, c.node(2).Restart(t.Context()))
	c.awaitPartitions(func(p *sarama.PartitionMetadata) bool { return p.Leader == 2 }, c.topic)
	replacements := send("replacement", 200)

	after := new(calls)
	c.start(after.handle)
	c.awaitCalls(after, replacements...)
	assert.Len(t, after.list(), 200, "what both logs hold is not repeated")
	assert.Regexp(t, `unclean election.* from=50 had_reached=150`, log.String())
}

func callsOutlastAFailover(t *testing.T, c threeNodes) {
	c.place(c.topic, nil, []int32{2, 1, 3})
	op := c.operator()
	publisher := c.publisherOf(op.client)
	require.NoError(t, publisher.Publish(c.topic, text("before")))

	require.NoError(t, c.node(2).Stop())
	var measuring sync.WaitGroup
	measuring.Go(func() {
		stats, err := op.client.Stats(t.Context(), "billing")
		if assert.NoError(t, err) && assert.NotNil(t, stats.Backlog) {
			assert.Positive(t, *stats.Backlog)
		}
	})
	assert.NoError(t, publisher.Publish(c.topic, text("during")))
	measuring.Wait()
	assert.Equal(t, 2, *op.stats().Backlog)
}

func healthOf(client *brokers.Client) string {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	return fmt.Sprint(client.Health(ctx))
}

func (c threeNodes) awaitHealth(client *brokers.Client, containing string) (health string) {
	c.t.Helper()
	for deadline := time.Now().Add(timeLimit); !strings.Contains(health, containing); time.Sleep(200 * time.Millisecond) {
		require.True(c.t, time.Now().Before(deadline), "the health never said %q, but: %s", containing, health)
		health = healthOf(client)
	}
	return health
}

func leaderlessPartition(t *testing.T, c threeNodes) {
	c.place(c.topic, map[string]*string{"min.insync.replicas": new("1")}, []int32{1}, []int32{3})
	c.operator()
	c.produceTo(0, "led")
	c.produceTo(1, "leaderless")
	require.NoError(t, c.node(3).Shutdown(t.Context()))

	client, made := c.open(), new(calls)
	c.startOn(client, made.handle)
	c.awaitCalls(made, "led/1")
	c.awaitHealth(client, fmt.Sprintf("cannot read partition 1 of topic %q: it has no leader", c.topic))
	assert.NoError(t, client.Ready(t.Context()), "another process could not read it either")
	// Records with no key go around it.
	for _, payload := range numbered("flaky", 10) {
		require.NoError(t, c.publisherOf(client).Publish(c.topic, text(payload)))
		c.awaitCalls(made, payload+"/2")
	}

	require.NoError(t, c.servers.Revive(t.Context()))
	c.awaitCalls(made, "leaderless/1")
	c.awaitHealth(client, "<nil>")
}

func blockedWrite(t *testing.T, c threeNodes) {
	c.place(c.deadLetterTopic, map[string]*string{"min.insync.replicas": new("2")}, []int32{1, 2})
	log := c.keepLog()
	client, made := c.open(), new(calls)
	c.startOn(client, made.handle)
	require.NoError(t, c.node(2).Shutdown(t.Context()))
	c.publish(text("poison"))

	health := c.awaitHealth(client, "cannot write a dead letter")
	assert.Contains(t, health, fmt.Sprintf("partition 0 of topic %q: fewer replicas are in sync than its min.insync.replicas", c.deadLetterTopic))
	assert.Eventually(t, func() bool { return strings.Contains(log.String(), "fewer replicas are in sync") }, timeLimit, 100*time.Millisecond)

	// Another cause takes the place of that one.
	require.NoError(t, c.node(1).Freeze())
	health = c.awaitHealth(client, c.node(1).Addr+", has not answered")
	assert.NotContains(t, health, "fewer replicas")

	require.NoError(t, c.node(1).Thaw())
	require.NoError(t, c.servers.Revive(t.Context()))
	receive(t, c.deadLetters)
	c.awaitHealth(client, "<nil>")
}
