package faulttest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/mulligan/mulligan/internal/testbrokers/server"
)

const (
	clustersVariable = "MULLIGAN_TEST_CLUSTERS"

	// allowedLag is how much longer than Java's a silence may be.
	allowedLag = 5 * time.Second
	// No publish may fail if Java stored its twin within publishLimit.
	publishLimit = 30 * time.Second
	// Both clients publish to every partition at each tick.
	tick = 250 * time.Millisecond

	offsetsTopic = "__consumer_offsets"
)

// A victim is the node that a fault strikes. Like every node it leads one partition of
// each client's topic, and it has at most one other role.
type victim struct {
	name                               string
	firstSeed, coordinator, controller bool
}

func TestRecoveryBesideJava(t *testing.T) {
	if os.Getenv(clustersVariable) == "" {
		t.Skipf("%s is not set: run make clusters", clustersVariable)
	}
	k := kafkaAdmin{server.StartCluster(t, server.Kafka)}
	// The node stays away for well over Java's silence and allowedLag, so that its return rescues no client.
	for _, o := range []struct {
		outage
		lasts time.Duration
	}{{kill, 25 * time.Second}, {freeze, 50 * time.Second}, {cleanRestart, 10 * time.Second}} {
		for _, v := range []victim{
			{name: "leader"}, {name: "first-seed", firstSeed: true}, {name: "coordinator", coordinator: true}, {name: "controller", controller: true},
		} {
			t.Run(o.name+"-"+v.name, func(t *testing.T) {
				// The subtest before may have failed with a node stopped.
				require.NoError(t, k.Revive(t.Context()))
				c := newComparison(t, k, v)
				c.compare(o.name+" "+v.name, c.injectAndRecover(o.outage, o.lasts))
			})
		}
	}
}

// A comparison is Mulligan and Kafka's Java client on one cluster. Each has a topic,
// and the two have the same replicas and leaders. Messages with one id are twins.
type comparison struct {
	*run
	java   *javaClient
	victim *server.Server
	// keys has a key for each partition.
	keys []string
}

func newComparison(t *testing.T, k kafkaAdmin, v victim) *comparison {
	s, n := k.site(t), len(k.Nodes)
	controller := k.controller(t.Context(), t)
	node := (controller + 1) % n
	if v.controller {
		node = controller
	}
	coordinator, firstSeed := (node+1)%n, (node+1)%n
	if v.coordinator {
		coordinator = node
	}
	if v.firstSeed {
		firstSeed = node
	}
	seeds := slices.Concat(k.Addrs()[firstSeed:], k.Addrs()[:firstSeed])
	s.url, s.consumers = "kafka://"+strings.Join(seeds, ",")+"?partitioner=murmur2", []promise{byKey}

	r := newRun(t, s, load{})
	javaTopic := r.service.Topic + "-java"
	k.createTopic(t, javaTopic)
	groups := k.groupsOn(r, coordinator)
	r.service.Consumer.Queue = groups[0]
	c := &comparison{run: r, java: r.startJava(seeds, javaTopic, groups[1]), victim: k.Nodes[node], keys: keyForEachPartition(n)}
	r.startWorker()
	c.startPublishing()
	require.True(t, c.awaitFlow(), "a client did not get going")
	// Both commit meanwhile, and Java's first requests lose their slowness.
	time.Sleep(6 * time.Second)

	s.cluster.awaitWhole(r.ctx, t)
	require.Equal(t, []int{0, 1, 2}, k.leaders(r.ctx, t, r.service.Topic), "the leaders of Mulligan's topic")
	require.Equal(t, []int{0, 1, 2}, k.leaders(r.ctx, t, javaTopic), "the leaders of Java's topic")
	require.Equal(t, controller, k.controller(r.ctx, t), "the controller")
	for _, group := range groups {
		require.Equal(t, coordinator, k.coordinator(r.ctx, t, group), "the coordinator of %s", group)
	}
	r.logf("the victim is node %d, the coordinator node %d, the controller node %d, and the seeds are %v", node+1, coordinator+1, controller+1, seeds)
	return c
}

// groupsOn returns two new groups that share a partition of the offsets topic, which
// node leads. So they also have the same coordinator after a failover.
func (k kafkaAdmin) groupsOn(r *run, node int) (groups []string) {
	k.coordinator(r.ctx, r.T, r.service.Topic) // the first such question creates the offsets topic
	var leaders []int
	repeatUntilSuccess(r.ctx, r.T, "a partition of the offsets topic on each node", func(ctx context.Context) error {
		response, err := ask[*kmsg.ElectLeadersResponse](ctx, k.Nodes[0], kmsg.NewPtrElectLeadersRequest())
		if err != nil {
			return err
		}
		leaders = k.leaders(r.ctx, r.T, offsetsTopic)
		if len(slices.Compact(slices.Sorted(slices.Values(leaders)))) < len(k.Nodes) {
			return errors.Join(fmt.Errorf("after an election of the preferred leaders, they are %v", leaders), kerr.ErrorForCode(response.ErrorCode))
		}
		return nil
	})
	for i := 0; len(groups) < 2; i++ {
		group := fmt.Sprintf("%s-group-%d", r.service.Topic, i)
		if offsetsPartition(group, len(leaders)) == slices.Index(leaders, node) {
			groups = append(groups, group)
		}
	}
	return groups
}

// offsetsPartition places a group as Kafka does: by the size of Java's hash of its name.
func offsetsPartition(group string, partitions int) int {
	var hash int32
	for _, c := range group {
		hash = 31*hash + c
	}
	return int(math.Abs(float64(hash))) % partitions
}

// keyForEachPartition goes by murmur2, as both clients do.
func keyForEachPartition(partitions int) []string {
	keys, partitioner := make([]string, partitions), kgo.StickyKeyPartitioner(nil).ForTopic("")
	for i := 0; slices.Contains(keys, ""); i++ {
		key := fmt.Sprint("key-", i)
		keys[partitioner.Partition(&kgo.Record{Key: []byte(key)}, partitions)] = key
	}
	return keys
}

// startPublishing gives each publish a goroutine, as a web service would, so that
// one that is blocked holds up no other.
func (c *comparison) startPublishing() {
	ctx, cancel := context.WithCancel(c.ctx)
	var publishers sync.WaitGroup
	publishers.Go(func() {
		for id, ticks := 0, time.Tick(tick); ctx.Err() == nil; <-ticks {
			for _, key := range c.keys {
				id++
				ids, msgs := []int{id}, []*message.Message{c.offer(task{ID: id, Behaviour: healthy}, key)}
				publishers.Go(func() { c.send(c.publisher, ids, msgs) })
				c.java.publish(id, key)
			}
		}
	})
	c.stopPublishing = func() {
		cancel()
		publishers.Wait()
	}
	c.Cleanup(c.stopPublishing)
}

// awaitFlow reports whether both clients came to handle a new message of each partition.
func (c *comparison) awaitFlow() bool {
	since := time.Now()
	flows := func(l *ledger) bool {
		return !slices.ContainsFunc(c.keys, func(key string) bool {
			return !l.handledSince(byKey.consumer, since, func(offer entry) bool { return offer.key == key })
		})
	}
	for ; time.Since(since) < clusterWaitLimit; time.Sleep(tick) {
		c.readLedger()
		c.java.readLedger()
		if flows(c.ledger) && flows(c.java.ledger) {
			return true
		}
	}
	return false
}

// injectAndRecover returns the span from the fault until the cluster and both clients are over it.
func (c *comparison) injectAndRecover(o outage, lasts time.Duration) span {
	start := time.Now()
	c.logf("%s begins", o.name)
	require.NoError(c, o.begin(c.victim, c.ctx))
	time.Sleep(lasts)
	c.logf("%s ends", o.name)
	require.NoError(c, o.end(c.victim, c.ctx))
	c.site.cluster.awaitWhole(c.ctx, c.T)
	c.logf("the cluster is whole")
	assert.True(c, c.awaitFlow(), "a client did not recover")
	return span{start, time.Now()}
}

// silences returns the longest time without a new message from any partition, and from one.
func (c *comparison) silences(l *ledger, window span) (overall, worst time.Duration) {
	for _, key := range c.keys {
		worst = max(worst, l.longestDeliveryGap(byKey.consumer, window, key).length())
	}
	return l.longestDeliveryGap(byKey.consumer, window, c.keys...).length(), worst
}

func (c *comparison) compare(fault string, window span) {
	c.stopPublishing()
	c.drain(waitLimit)
	c.assertNoneBroken(byKey, c.finish()[0])
	// Java may still be storing the last messages.
	java, stopped := c.java.ledger, time.Now()
	for c.java.readLedger(); len(java.unconfirmed()) > 0 && time.Since(stopped) < publishLimit; c.java.readLedger() {
		time.Sleep(tick)
	}

	failed := c.ledger.unconfirmed()
	needless := java.confirmedWithin(publishLimit, failed)
	overall, worst := c.silences(c.ledger, window)
	javaOverall, javaWorst := c.silences(java, window)
	fmt.Fprintf(c.Output(), "%s: silence %.1f s (Java %.1f s), worst partition %.1f s (Java %.1f s), failed publishes %d of %d (Java %d), of which Java stored %d within %s; Java has %s\n",
		fault, overall.Seconds(), javaOverall.Seconds(), worst.Seconds(), javaWorst.Seconds(),
		len(failed), len(c.ledger.offers), len(java.unconfirmed()), len(needless), publishLimit, c.java.settings)
	if overall > javaOverall+allowedLag {
		c.Errorf("the silence is over %s longer than Java's", allowedLag)
	}
	if worst > javaWorst+allowedLag {
		c.Errorf("the worst partition's silence is over %s longer than Java's", allowedLag)
	}
	if len(needless) > 0 {
		c.Errorf("%d publishes failed that Java stored within %s, the first %s after the fault began",
			len(needless), publishLimit, c.ledger.offers[needless[0]].at.Sub(window.from).Round(tick))
	}
}
