// Package group speaks to a consumer group's coordinator: it joins, sends heartbeats,
// leaves, and reads what groups have committed. It reads no record, and does not
// decide what to commit.
package group

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/kafka/internal/commitlog"
	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
)

// Coordinator is the node that keeps a consumer group, wherever that is now.
type Coordinator struct {
	cluster *conn.Cluster
	group   string
	// addr is nil until it has been found, and after a failure.
	addr atomic.Pointer[string]
}

// CoordinatorOf does no I/O: the first request finds the node.
func CoordinatorOf(cluster *conn.Cluster, group string) *Coordinator {
	return &Coordinator{cluster: cluster, group: group}
}

// Ask sends one request. errorIn finds the error in a response.
func Ask[T any](ctx context.Context, c *Coordinator, request func(*sarama.Broker) (T, error), errorIn func(T) error) (response T, _ error) {
	addr, err := c.find(ctx)
	if err != nil {
		return response, err
	}
	response, err = conn.AskNode(ctx, c.cluster, *addr, conn.ToAsk, request)
	if err == nil {
		err = errorIn(response)
	}
	if conn.IsTransient(err) {
		c.addr.CompareAndSwap(addr, nil)
	}
	return response, err
}

func (c *Coordinator) find(ctx context.Context) (*string, error) {
	if addr := c.addr.Load(); addr != nil {
		return addr, nil
	}
	c.cluster.RotateNodes()
	response, err := conn.AskAny(ctx, c.cluster, func(node *sarama.Broker) (*sarama.FindCoordinatorResponse, error) {
		return node.FindCoordinator(&sarama.FindCoordinatorRequest{Version: 1, CoordinatorKey: c.group, CoordinatorType: sarama.CoordinatorGroup})
	})
	if err != nil {
		return nil, err
	}
	if response.Err != sarama.ErrNoError {
		return nil, response.Err
	}
	addr := new(response.Coordinator.Addr())
	c.addr.Store(addr)
	return addr, nil
}

// FetchCommits returns what the group has committed for the given partitions.
func (c *Coordinator) FetchCommits(ctx context.Context, partitions map[string][]int32) (map[conn.TopicPartition]commitlog.Commit, error) {
	if len(partitions) == 0 {
		return map[conn.TopicPartition]commitlog.Commit{}, nil
	}
	return c.fetch(ctx, partitions)
}

// FetchAllCommits leaves out the topics that this user may not describe.
func (c *Coordinator) FetchAllCommits(ctx context.Context) (map[conn.TopicPartition]commitlog.Commit, error) {
	return c.fetch(ctx, nil)
}

func (c *Coordinator) fetch(ctx context.Context, partitions map[string][]int32) (map[conn.TopicPartition]commitlog.Commit, error) {
	commits := map[conn.TopicPartition]commitlog.Commit{}
	request := func(node *sarama.Broker) (*sarama.OffsetFetchResponse, error) {
		// Later versions name several groups at once, and are laid out otherwise.
		request := &sarama.OffsetFetchRequest{Version: 3, ConsumerGroup: c.group}
		for topic, ids := range partitions {
			for _, id := range ids {
				request.AddPartition(topic, id)
			}
		}
		return node.FetchOffset(request)
	}
	read := func(response *sarama.OffsetFetchResponse) error {
		if response.Err == sarama.ErrGroupIDNotFound { // Kafka itself answers with no offsets
			for topic, ids := range partitions {
				for _, id := range ids {
					commits[conn.TopicPartition{Topic: topic, Partition: id}] = commitlog.Commit{Offset: commitlog.NoOffset}
				}
			}
			return nil
		}
		if response.Err != sarama.ErrNoError {
			return response.Err
		}
		for topic, blocks := range response.Blocks {
			for id, block := range blocks {
				if block.Err != sarama.ErrNoError {
					return block.Err
				}
				commits[conn.TopicPartition{Topic: topic, Partition: id}] = commitlog.Commit{Offset: block.Offset, Metadata: block.Metadata}
			}
		}
		for topic, ids := range partitions {
			for _, id := range ids {
				if response.GetBlock(topic, id) == nil {
					return sarama.ErrIncompleteResponse
				}
			}
		}
		return nil
	}
	_, err := conn.UntilAvailable(ctx, c.cluster, conn.FailoverTimeout, func() (*sarama.OffsetFetchResponse, error) { return Ask(ctx, c, request, read) })
	if errors.Is(err, sarama.ErrGroupAuthorizationFailed) {
		return nil, conn.DeniedOnGroup(sarama.AclOperationDescribe, c.group)
	}
	if err != nil {
		return nil, fmt.Errorf("fetch the offsets of group %q: %w", c.group, err)
	}
	return commits, nil
}

// TopicsInUse returns the topics that the group's members read. stable is false
// during a rebalance, when they are not known.
func (c *Coordinator) TopicsInUse(ctx context.Context) (topics map[string]bool, stable bool, _ error) {
	response, err := Ask(ctx, c,
		func(node *sarama.Broker) (*sarama.DescribeGroupsResponse, error) {
			return node.DescribeGroups(&sarama.DescribeGroupsRequest{Version: 1, Groups: []string{c.group}})
		},
		func(response *sarama.DescribeGroupsResponse) error {
			if len(response.Groups) != 1 {
				return sarama.ErrIncompleteResponse
			}
			if response.Groups[0].Err == sarama.ErrGroupIDNotFound {
				return nil
			}
			return conn.AsError(response.Groups[0].Err)
		})
	if errors.Is(err, sarama.ErrGroupAuthorizationFailed) {
		return nil, false, conn.DeniedOnGroup(sarama.AclOperationDescribe, c.group)
	}
	if err != nil {
		return nil, false, fmt.Errorf("describe group %q: %w", c.group, err)
	}
	group, topics := response.Groups[0], map[string]bool{}
	for _, member := range group.Members {
		// A member whose subscription cannot be read is not Mulligan's.
		if subscription, err := member.GetMemberMetadata(); err == nil && subscription != nil {
			for _, topic := range subscription.Topics {
				topics[topic] = true
			}
		}
	}
	return topics, group.State == "Stable" || len(group.Members) == 0, nil
}

// listGroups returns the consumer groups that this user may describe.
func listGroups(ctx context.Context, cluster *conn.Cluster) (groups []*Coordinator, _ error) {
	for _, addr := range cluster.NodeAddrs() {
		response, err := conn.AskNode(ctx, cluster, addr, conn.ToAsk, func(node *sarama.Broker) (*sarama.ListGroupsResponse, error) {
			return node.ListGroups(&sarama.ListGroupsRequest{Version: 1})
		})
		if err == nil {
			err = conn.AsError(response.Err)
		}
		if err != nil {
			return nil, fmt.Errorf("list the groups: %w", err)
		}
		for name, kind := range response.Groups {
			if kind == "consumer" {
				group := CoordinatorOf(cluster, name)
				group.addr.Store(&addr)
				groups = append(groups, group)
			}
		}
	}
	return groups, nil
}

// CommitsOfOthers returns, by group, what every group but own has committed for the
// partitions. It leaves out the groups that are closed to this user. It returns the
// first transient error beside what it could fetch.
func CommitsOfOthers(ctx context.Context, cluster *conn.Cluster, own string, partitions map[string][]int32) (map[string]map[conn.TopicPartition]commitlog.Commit, error) {
	groups, err := listGroups(ctx, cluster)
	if conn.IsTransient(err) {
		return nil, err
	}
	all := map[string]map[conn.TopicPartition]commitlog.Commit{}
	var transient error
	for _, other := range groups {
		if other.group == own {
			continue
		}
		commits, err := other.FetchCommits(ctx, partitions)
		if err == nil {
			all[other.group] = commits
		} else if conn.IsTransient(err) {
			transient = cmp.Or(transient, err)
		}
	}
	return all, transient
}
