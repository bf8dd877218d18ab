package conn

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/internal/wait"
)

// TopicPartition names one partition.
type TopicPartition struct {
	Topic     string
	Partition int32
}

const (
	// LeadersMaxAge is how long new partitions may go unnoticed.
	LeadersMaxAge = 15 * time.Second
	// RecheckAge lets the callers that one failure hits share a request.
	RecheckAge = 100 * time.Millisecond
)

// leaders remembers which node leads each partition of the topics in use.
type leaders struct {
	// turn is held for a refresh.
	turn chan struct{}

	mu        sync.Mutex
	topics    map[string]TopicLeaders
	checkedAt time.Time
}

// TopicLeaders is what is known of one topic's partitions.
type TopicLeaders struct {
	ID sarama.Uuid
	// Partitions is in order, and never changed in place.
	Partitions []Leader
	// Err says why there are none.
	Err       error
	CheckedAt time.Time
}

// Leader has a negative node while there is none, and a negative epoch where the cluster keeps none.
type Leader struct{ Node, epoch int32 }

// Leaders returns what is known of a topic, and does no I/O.
func (c *Cluster) Leaders(topic string) TopicLeaders {
	c.leaders.mu.Lock()
	defer c.leaders.mu.Unlock()
	return c.leaders.topics[topic]
}

// LeaderOf does no I/O. Its error is the cue for a refresh.
func (c *Cluster) LeaderOf(at TopicPartition) (addr string, epoch int32, _ error) {
	topic := c.Leaders(at.Topic)
	if int(at.Partition) < len(topic.Partitions) {
		l := topic.Partitions[at.Partition]
		addr, epoch = c.nodes.addr(l.Node), l.epoch
	}
	switch {
	case topic.Err != nil:
		return "", 0, topic.Err
	case addr == "":
		return "", 0, errNoLeader
	default:
		return addr, epoch, nil
	}
}

// LookUp returns a topic's partitions as they were at most maxAge ago.
func (c *Cluster) LookUp(ctx context.Context, topic string, maxAge time.Duration) (TopicLeaders, error) {
	if c.Leaders(topic).Err != nil {
		maxAge = 0
	}
	if err := c.Refresh(ctx, maxAge, topic); err != nil {
		return TopicLeaders{}, err
	}
	found := c.Leaders(topic)
	return found, found.Err
}

// Refresh asks about the nodes and the topics, unless that was done within maxAge.
func (c *Cluster) Refresh(ctx context.Context, maxAge time.Duration, topics ...string) error {
	since := time.Now().Add(-maxAge)
	if c.leaders.checkedSince(since, topics) {
		return nil
	}
	select {
	case c.leaders.turn <- struct{}{}:
		defer func() { <-c.leaders.turn }()
	case <-ctx.Done():
		return unreachableError{fmt.Errorf("no answer from the cluster: %w", ctx.Err())}
	}
	if c.leaders.checkedSince(since, topics) {
		return nil
	}
	c.nodes.rotate(rotateEvery)
	asked := time.Now()
	metadata, err := c.MetadataOnce(ctx, topics...)
	if err == nil && len(metadata.Brokers) > 1 && slices.ContainsFunc(metadata.Topics, isUnknown) {
		// A node may not have heard of a new topic yet.
		wait.Sleep(ctx, RetryPause)
		c.nodes.rotate(0)
		metadata, err = c.MetadataOnce(ctx, topics...)
	}
	if err == nil {
		c.leaders.update(metadata, asked)
	}
	return err
}

func isUnknown(topic *sarama.TopicMetadata) bool {
	return topic.Err == sarama.ErrUnknownTopicOrPartition
}

func (l *leaders) checkedSince(since time.Time, topics []string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.checkedAt.After(since) && !slices.ContainsFunc(topics, func(topic string) bool { return !l.topics[topic].CheckedAt.After(since) })
}

func (l *leaders) update(metadata *sarama.MetadataResponse, at time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.checkedAt = at
	for _, topic := range metadata.Topics {
		found := TopicLeaders{ID: topic.Uuid, CheckedAt: at}
		switch topic.Err {
		case sarama.ErrNoError:
			found.Partitions = newestLeaders(topic, metadata.Version, l.topics[topic.Name])
		case sarama.ErrUnknownTopicOrPartition:
			found.Err = MissingTopics(topic.Name)
		default:
			found.Err = fmt.Errorf("topic %q: %w", topic.Name, topic.Err)
		}
		if found.Err == nil && len(found.Partitions) == 0 {
			found.Err = fmt.Errorf("topic %q: %w", topic.Name, errNoLeader)
		}
		l.topics[topic.Name] = found
	}
}

// newestLeaders keeps what is known where the answer, from a node that lags, is older.
func newestLeaders(topic *sarama.TopicMetadata, version int16, known TopicLeaders) []Leader {
	if topic.Uuid != known.ID || topic.Uuid == (sarama.Uuid{}) {
		known.Partitions = nil
	}
	partitions := slices.Repeat([]Leader{{-1, -1}}, max(len(topic.Partitions), len(known.Partitions)))
	copy(partitions, known.Partitions)
	for _, p := range topic.Partitions {
		found := Leader{p.Leader, p.LeaderEpoch}
		if version < reliableEpochsSince {
			found.epoch = -1
		}
		if p.ID >= 0 && int(p.ID) < len(partitions) && found.epoch >= partitions[p.ID].epoch {
			partitions[p.ID] = found
		}
	}
	return partitions
}

// reliableEpochsSince is the version of Metadata that came with Kafka 2.4. Earlier
// brokers give stale epochs during a reassignment.
const reliableEpochsSince = 9

// Metadata waits out a failover. With no topics, it asks only about the cluster.
func (c *Cluster) Metadata(ctx context.Context, topics ...string) (*sarama.MetadataResponse, error) {
	return UntilAvailable(ctx, c, FailoverTimeout, func() (*sarama.MetadataResponse, error) { return c.MetadataOnce(ctx, topics...) })
}

// MetadataOnce is like [Cluster.Metadata], and asks each node at most once.
func (c *Cluster) MetadataOnce(ctx context.Context, topics ...string) (*sarama.MetadataResponse, error) {
	metadata, err := AskAny(ctx, c, c.metadataRequest(topics))
	if err == nil {
		c.nodes.update(metadata)
	}
	return metadata, err
}

func (c *Cluster) metadataRequest(topics []string) func(*sarama.Broker) (*sarama.MetadataResponse, error) {
	return func(node *sarama.Broker) (*sarama.MetadataResponse, error) {
		request := sarama.NewMetadataRequest(c.Sarama.Version, nil)
		request.Topics = append([]string{}, topics...) // nil means all
		request.IncludeTopicAuthorizedOperations = true
		metadata, err := node.GetMetadata(request)
		if err == nil && len(metadata.Brokers) == 0 {
			err = errNoNodes
		}
		return metadata, err
	}
}
