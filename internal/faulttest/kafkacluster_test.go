package faulttest

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/mulligan/mulligan/internal/testbrokers/server"
)

// A kafkaAdmin inspects and changes a cluster with a client that the product does
// not use. It knows a node by its index.
type kafkaAdmin struct{ *server.Cluster }

func kafkaCluster(t *testing.T) site { return kafkaAdmin{server.StartCluster(t, server.Kafka)}.site(t) }

func (k kafkaAdmin) site(t *testing.T) site {
	c := &cluster{Cluster: k.Cluster, checkWhole: k.checkWhole, roles: []role{
		{"a leader of the source", func(r *run) int { return k.anyLeader(r, r.service.Topic) }},
		// A strict consumer keeps its retries in the source.
		{"a leader of the retry topic", func(r *run) int { return k.anyLeader(r, r.queue(byKey)+"-retry-5s") }},
		{"the leader of a dead-letter topic", func(r *run) int { return k.anyLeader(r, r.queue(r.anyConsumer())+"-dlq") }},
		{"a coordinator", func(r *run) int { return k.coordinator(r.ctx, r.T, r.queue(r.anyConsumer())) }},
		{"the controller", func(r *run) int { return k.controller(r.ctx, r.T) }},
	}}
	c.awaitWhole(t.Context(), t)
	return site{
		url: k.URL(), cluster: c, consumers: []promise{byKey, strictly},
		faults:      append(c.faults(), fault{"add a partition", 1, k.addPartition}),
		createTopic: func(name string) { k.createTopic(t, name) },
		newLetters: kafkaLetters(t, func() (addrs []string) {
			for _, s := range k.Running() {
				addrs = append(addrs, s.Addr)
			}
			return addrs
		}),
	}
}

// ask sends a request to one node, on a new connection. The node passes on what is for the controller.
func ask[Response kmsg.Response](ctx context.Context, node *server.Server, request kmsg.Request) (response Response, err error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(node.Addr))
	if err != nil {
		return response, err
	}
	defer client.Close()
	raw, err := client.SeedBrokers()[0].Request(ctx, request)
	if err != nil {
		return response, err
	}
	return raw.(Response), nil
}

// createTopic makes a topic of which each node leads one partition: the one with the node's index.
func (k kafkaAdmin) createTopic(t *testing.T, name string) {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1}
	n := int32(len(k.Nodes))
	for p := range n {
		assignment := kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: p}
		for i := range n {
			assignment.Replicas = append(assignment.Replicas, (p+i)%n+1)
		}
		topic.ReplicaAssignment = append(topic.ReplicaAssignment, assignment)
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, topic)
	response, err := ask[*kmsg.CreateTopicsResponse](t.Context(), k.Nodes[0], request)
	require.NoError(t, err)
	require.NoError(t, kerr.ErrorForCode(response.Topics[0].ErrorCode))
	k.awaitPartitions(t.Context(), t, name, len(k.Nodes))
}

// addPartition moves keys to other partitions, and Kafka keeps no order between two.
// So publishing goes on with new keys, and with a new client, since the old one would
// move them again whenever it learnt of the change. The workers are not told.
func (k kafkaAdmin) addPartition(r *run) {
	r.stopPublishing()
	count := len(k.leaders(r.ctx, r.T, r.service.Topic)) + 1
	request := kmsg.NewPtrCreatePartitionsRequest()
	request.Topics = []kmsg.CreatePartitionsRequestTopic{{Topic: r.service.Topic, Count: int32(count)}}
	response, err := ask[*kmsg.CreatePartitionsResponse](r.ctx, k.Nodes[0], request)
	require.NoError(r, err)
	require.NoError(r, kerr.ErrorForCode(response.Topics[0].ErrorCode))
	k.awaitPartitions(r.ctx, r.T, r.service.Topic, count)

	for _, l := range r.producers {
		l.firstKey += r.load.keysOfProducer()
	}
	r.openPublisher(fmt.Sprintf("publisher-to-%d-partitions", count))
	r.startPublishing()
}

// awaitPartitions returns once every node knows that a topic has count partitions.
func (k kafkaAdmin) awaitPartitions(ctx context.Context, t *testing.T, topic string, count int) {
	for _, node := range k.Nodes {
		repeatUntilSuccess(ctx, t, "the partitions of "+topic, func(ctx context.Context) error {
			leaders, err := leadersKnownTo(ctx, node, topic)
			if err == nil && len(leaders) != count {
				return fmt.Errorf("%s knows %d of %d", node.Addr, len(leaders), count)
			}
			return err
		})
	}
}

func leadersKnownTo(ctx context.Context, node *server.Server, topic string) ([]int, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	response, err := ask[*kmsg.MetadataResponse](ctx, node, request)
	if err != nil {
		return nil, err
	}
	leaders, err := make([]int, len(response.Topics[0].Partitions)), kerr.ErrorForCode(response.Topics[0].ErrorCode)
	for _, p := range response.Topics[0].Partitions {
		leaders[p.Partition], err = int(p.Leader)-1, errors.Join(err, kerr.ErrorForCode(p.ErrorCode))
	}
	return leaders, err
}

// leaders returns the leader of each partition.
func (k kafkaAdmin) leaders(ctx context.Context, t *testing.T, topic string) (leaders []int) {
	repeatUntilSuccess(ctx, t, "the leaders of "+topic, func(ctx context.Context) (err error) {
		leaders, err = leadersKnownTo(ctx, k.Nodes[0], topic)
		return err
	})
	return leaders
}

func (k kafkaAdmin) anyLeader(r *run, topic string) int {
	leaders := k.leaders(r.ctx, r.T, topic)
	return leaders[r.random.IntN(len(leaders))]
}

func (k kafkaAdmin) coordinator(ctx context.Context, t *testing.T, group string) (node int) {
	repeatUntilSuccess(ctx, t, "the coordinator of "+group, func(ctx context.Context) error {
		response, err := ask[*kmsg.FindCoordinatorResponse](ctx, k.Nodes[0], &kmsg.FindCoordinatorRequest{CoordinatorKeys: []string{group}})
		if err != nil {
			return err
		}
		node = int(response.Coordinators[0].NodeID) - 1
		return kerr.ErrorForCode(response.Coordinators[0].ErrorCode)
	})
	return node
}

// controller returns the leader of the KRaft quorum. The controller that Metadata names is a random broker.
func (k kafkaAdmin) controller(ctx context.Context, t *testing.T) (node int) {
	repeatUntilSuccess(ctx, t, "the controller", func(ctx context.Context) error {
		quorum, err := k.quorum(ctx)
		node = int(quorum.LeaderID) - 1
		return err
	})
	return node
}

func (k kafkaAdmin) quorum(ctx context.Context) (quorum kmsg.DescribeQuorumResponseTopicPartition, err error) {
	response, err := ask[*kmsg.DescribeQuorumResponse](ctx, k.Nodes[0], &kmsg.DescribeQuorumRequest{
		Topics: []kmsg.DescribeQuorumRequestTopic{{Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}}},
	})
	if err != nil {
		return quorum, err
	}
	if response.ErrorCode != 0 {
		return quorum, kerr.ErrorForCode(response.ErrorCode)
	}
	quorum = response.Topics[0].Partitions[0]
	return quorum, kerr.ErrorForCode(quorum.ErrorCode)
}

// checkWhole asks every node, since one that was frozen still believes what it knew before.
func (k kafkaAdmin) checkWhole(ctx context.Context) error {
	quorum, err := k.quorum(ctx)
	if err != nil {
		return err
	}
	for _, voter := range quorum.CurrentVoters {
		if voter.LogEndOffset < quorum.HighWatermark {
			return fmt.Errorf("the controller on node %d is at offset %d of %d", voter.ReplicaID, voter.LogEndOffset, quorum.HighWatermark)
		}
	}
	for _, node := range k.Nodes {
		metadata, err := ask[*kmsg.MetadataResponse](ctx, node, kmsg.NewPtrMetadataRequest())
		if err != nil {
			return err
		}
		if len(metadata.Brokers) != len(k.Nodes) {
			return fmt.Errorf("%s knows %d brokers", node.Addr, len(metadata.Brokers))
		}
		for _, topic := range metadata.Topics {
			for _, p := range topic.Partitions {
				if p.Leader < 0 || len(p.ISR) != len(k.Nodes) {
					return fmt.Errorf("partition %d of %s has the leader %d, and %v in sync", p.Partition, *topic.Topic, p.Leader, p.ISR)
				}
			}
		}
	}
	return nil
}
