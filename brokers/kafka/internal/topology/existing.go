package topology

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
)

// Existing is what the cluster says about some topics.
type Existing struct {
	// Nodes has those that are up, and those that are down but hold a replica of these topics.
	Nodes []int32
	// Partitions are in order.
	Partitions map[string][]*sarama.PartitionMetadata
	Allowed    map[string]Operations
	// IDs is empty before Kafka 2.8.
	IDs     map[string]string
	Missing []string
	// Hidden topics, which this user may not describe, may or may not exist.
	Hidden []string
	// Leaderless is set while a partition, as a rule a new one, has no leader.
	Leaderless bool
}

// Describe fails where a topic is hidden from this user.
func Describe(ctx context.Context, cluster *conn.Cluster, topics ...string) (Existing, error) {
	existing, err := describeVisible(ctx, cluster, topics...)
	if len(existing.Hidden) > 0 {
		return Existing{}, conn.DeniedOnTopics(sarama.AclOperationDescribe, existing.Hidden...)
	}
	return existing, err
}

func describeVisible(ctx context.Context, cluster *conn.Cluster, topics ...string) (Existing, error) {
	metadata, err := cluster.Metadata(ctx, topics...)
	if err != nil {
		return Existing{}, err
	}
	existing := Existing{Partitions: map[string][]*sarama.PartitionMetadata{}, Allowed: map[string]Operations{}, IDs: map[string]string{}}
	for _, node := range metadata.Brokers {
		existing.Nodes = append(existing.Nodes, node.ID())
	}
	for _, topic := range metadata.Topics {
		switch topic.Err {
		case sarama.ErrNoError:
			slices.SortFunc(topic.Partitions, func(p, q *sarama.PartitionMetadata) int { return cmp.Compare(p.ID, q.ID) })
			existing.Partitions[topic.Name], existing.Allowed[topic.Name] = topic.Partitions, Operations(topic.TopicAuthorizedOperations)
			if topic.Uuid != (sarama.Uuid{}) {
				existing.IDs[topic.Name] = topic.Uuid.String()
			}
			for _, partition := range topic.Partitions {
				existing.Nodes = append(existing.Nodes, partition.Replicas...)
			}
			existing.Leaderless = existing.Leaderless || slices.ContainsFunc(topic.Partitions, hasNoLeader)
		case sarama.ErrLeaderNotAvailable:
			existing.Leaderless = true
		case sarama.ErrUnknownTopicOrPartition:
			existing.Missing = append(existing.Missing, topic.Name)
		case sarama.ErrTopicAuthorizationFailed:
			existing.Hidden = append(existing.Hidden, topic.Name)
		default:
			return Existing{}, fmt.Errorf("topic %q: %w", topic.Name, topic.Err)
		}
	}
	slices.Sort(existing.Nodes)
	existing.Nodes = slices.Compact(existing.Nodes)
	slices.Sort(existing.Missing)
	slices.Sort(existing.Hidden)
	return existing, nil
}

func hasNoLeader(p *sarama.PartitionMetadata) bool {
	return p.Leader < 0 || p.Err == sarama.ErrLeaderNotAvailable
}

// Replicas counts those of the partition that has fewest.
func (existing Existing) Replicas(topic string) (fewest int) {
	for _, partition := range existing.Partitions[topic] {
		if fewest == 0 || len(partition.Replicas) < fewest {
			fewest = len(partition.Replicas)
		}
	}
	return fewest
}

// DescribeRoute learns as much about a route's topics as this user may.
func DescribeRoute(ctx context.Context, cluster *conn.Cluster, specs []Spec) (existing ExistingRoute, err error) {
	existing.Source = specs[0].Name
	if existing.Existing, err = describeVisible(ctx, cluster, namesOf(specs)...); err != nil {
		return ExistingRoute{}, err
	}
	if existing.SourceSettings, err = ReadSettings(ctx, cluster, existing.Source); err != nil && !conn.OutOfReach(err) {
		return ExistingRoute{}, err
	}
	return existing, nil
}

// ExistingRoute is what a new topic's settings depend on.
type ExistingRoute struct {
	Existing
	Source string
	// SourceSettings is nil where they cannot be read.
	SourceSettings Settings
	// unseenNodes is how many nodes are taken to be down, beyond those in Nodes.
	unseenNodes int
}

// WantedReplicas is never fewer than the source has, which a retry's safety must match.
func (existing ExistingRoute) WantedReplicas() int {
	return max(existing.Replicas(existing.Source), min(defaultReplicationFactor, len(existing.Nodes)+existing.unseenNodes))
}
