package group

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
	"github.com/mulligan/mulligan/brokers/kafka/internal/topology"
)

const (
	// slowJoinAfter is more than a broker makes a new group wait by default.
	slowJoinAfter = 5 * time.Second
	// joinTimeout is how long a join is repeated before its failure is reported.
	joinTimeout = 5 * time.Second
)

// Member is one process's place in a consumer group. It keeps its id through every
// failure: under a new one, the group would wait a whole lease for the old.
type Member struct {
	Coordinator *Coordinator

	cluster *conn.Cluster
	route   driver.Route
	id      string
	// instance is set for a static member.
	instance *string
	// forceRebalance is toggled when a static member is given an assignment that was made for another subscription.
	forceRebalance bool
}

// NewMember returns a member of the route's group that has yet to join it.
func NewMember(cluster *conn.Cluster, route driver.Route) *Member {
	m := &Member{Coordinator: CoordinatorOf(cluster, route.Queue), cluster: cluster, route: route}
	if id := cluster.Sarama.Consumer.Group.InstanceId; id != "" {
		m.instance = &id
	}
	return m
}

// Generation is the result of one rebalance.
type Generation struct {
	ID       int32
	MemberID string
	// Optional is what the member found of its longer retry topics, and has subscribed to.
	Optional map[string]topology.Access
	Claims   map[string][]int32
	// Topics is what the assignment rests on, which is out of date once one changes.
	Topics map[string]conn.TopicLeaders
}

// Join returns once the group has given this member its partitions.
func (m *Member) Join(ctx context.Context) (Generation, error) {
	slow := time.AfterFunc(slowJoinAfter, func() {
		m.cluster.Logger.Warn("waiting for the group to rebalance; a member that has died holds it up until its lease ends",
			"consumer", m.route.Consumer, "group", m.route.Queue, "lease", m.route.Lease)
	})
	defer slow.Stop()
	return conn.UntilAvailable(ctx, m.cluster, joinTimeout, func() (Generation, error) {
		for {
			g, err := m.joinOnce(ctx)
			switch {
			case errors.Is(err, sarama.ErrUnknownMemberId):
				m.id = ""
			case !conn.IsAny(err, sarama.ErrMemberIdRequired, sarama.ErrRebalanceInProgress, sarama.ErrIllegalGeneration):
				return g, err
			}
		}
	})
}

func (m *Member) joinOnce(ctx context.Context) (g Generation, err error) {
	if g.Optional, err = topology.FindOptional(ctx, m.cluster, m.route); err != nil {
		return g, err
	}
	required, _ := topology.ConsumedTopics(m.route)
	topics := slices.AppendSeq(required, maps.Keys(g.Optional))
	slices.Sort(topics)
	if err := m.cluster.Refresh(ctx, 0, topics...); err != nil {
		return g, err
	}
	g.Topics = map[string]conn.TopicLeaders{}
	// A follower's join starts a rebalance only if its subscription has changed, so
	// the counts are part of it, for a leader that does not look for new partitions.
	var counts []byte
	for _, topic := range topics {
		found := m.cluster.Leaders(topic)
		if conn.IsMissing(found.Err) && g.Optional[topic] != topology.NoAccess {
			delete(g.Optional, topic)
			continue
		}
		if found.Err != nil {
			return g, found.Err
		}
		g.Topics[topic], counts = found, fmt.Appendf(counts, "%s:%d ", topic, len(found.Partitions))
	}
	if m.forceRebalance {
		counts = append(counts, '!')
	}
	returning := m.instance != nil && m.id == ""

	joined, err := Ask(ctx, m.Coordinator,
		func(node *sarama.Broker) (*sarama.JoinGroupResponse, error) {
			request := &sarama.JoinGroupRequest{
				Version: m.cluster.RequestVersion(2, conn.Since{Kafka: sarama.V2_3_0_0, Version: 5}),
				GroupId: m.route.Queue, MemberId: m.id, GroupInstanceId: m.instance, ProtocolType: "consumer",
				SessionTimeout: int32(m.route.Lease.Milliseconds()), RebalanceTimeout: int32(conn.RebalanceTimeout.Milliseconds()),
			}
			// Range is what stock Watermill offers, so the two can share a group during
			// a rolling switch, either way. It also spreads each topic by itself, where a
			// sticky assignor may give a member nothing but idle retry partitions.
			subscription := &sarama.ConsumerGroupMemberMetadata{Topics: slices.Sorted(maps.Keys(g.Topics)), UserData: counts}
			if err := request.AddGroupProtocolMetadata(sarama.RangeBalanceStrategyName, subscription); err != nil {
				return nil, err
			}
			return node.JoinGroup(request)
		},
		func(response *sarama.JoinGroupResponse) error { return conn.AsError(response.Err) })
	if err == nil || errors.Is(err, sarama.ErrMemberIdRequired) {
		m.id = joined.MemberId
	}
	if err != nil {
		return g, err
	}
	g.ID, g.MemberID = joined.GenerationId, m.id

	var plan map[string]*sarama.ConsumerGroupMemberAssignment
	if joined.LeaderId == m.id {
		if plan, err = m.assign(ctx, joined, g.Topics); err != nil {
			return g, err
		}
	}
	assignment, err := m.sync(ctx, g, plan)
	if err != nil {
		return g, err
	}
	// Kafka gives a static member that returns its last assignment, with no rebalance.
	if returning && !bytes.Equal(bytes.TrimSuffix(assignment.UserData, []byte("!")), bytes.TrimSuffix(counts, []byte("!"))) {
		m.forceRebalance = !m.forceRebalance
		return g, sarama.ErrRebalanceInProgress
	}
	g.Claims = assignment.Topics
	return g, nil
}

// assign shares out the partitions of every member's topics, which it adds to used.
// One with no leader is assigned like the rest, and read once it has one. Each
// assignment repeats the data of the subscription that it was made for.
func (m *Member) assign(ctx context.Context, joined *sarama.JoinGroupResponse, used map[string]conn.TopicLeaders) (map[string]*sarama.ConsumerGroupMemberAssignment, error) {
	members, err := joined.GetMembers()
	if err != nil {
		return nil, err
	}
	partitions := map[string][]int32{}
	for _, member := range members {
		for _, topic := range member.Topics {
			partitions[topic] = nil
		}
	}
	if err := m.cluster.Refresh(ctx, 0, slices.Collect(maps.Keys(partitions))...); err != nil {
		return nil, err
	}
	for topic := range partitions {
		found := m.cluster.Leaders(topic)
		if errors.Is(found.Err, sarama.ErrTopicAuthorizationFailed) {
			return nil, conn.DeniedOnTopics(sarama.AclOperationDescribe, topic)
		}
		used[topic] = found
		for id := range found.Partitions {
			partitions[topic] = append(partitions[topic], int32(id))
		}
	}
	plan, err := sarama.NewBalanceStrategyRange().Plan(members, partitions)
	assignments := map[string]*sarama.ConsumerGroupMemberAssignment{}
	for id, member := range members {
		assignments[id] = &sarama.ConsumerGroupMemberAssignment{Topics: plan[id], UserData: member.UserData}
	}
	return assignments, err
}

func (m *Member) sync(ctx context.Context, g Generation, plan map[string]*sarama.ConsumerGroupMemberAssignment) (*sarama.ConsumerGroupMemberAssignment, error) {
	synced, err := Ask(ctx, m.Coordinator,
		func(node *sarama.Broker) (*sarama.SyncGroupResponse, error) {
			request := &sarama.SyncGroupRequest{
				Version: m.cluster.RequestVersion(1, conn.Since{Kafka: sarama.V2_3_0_0, Version: 3}),
				GroupId: m.route.Queue, GenerationId: g.ID, MemberId: g.MemberID, GroupInstanceId: m.instance,
			}
			for id, assignment := range plan {
				if err := request.AddGroupAssignmentMember(id, assignment); err != nil {
					return nil, err
				}
			}
			return node.SyncGroup(request)
		},
		func(response *sarama.SyncGroupResponse) error { return conn.AsError(response.Err) })
	if err != nil || len(synced.MemberAssignment) == 0 {
		return &sarama.ConsumerGroupMemberAssignment{}, err
	}
	return synced.GetMemberAssignment()
}

// Heartbeat fails with the coordinator's code if g is over, or is about to be.
func (m *Member) Heartbeat(ctx context.Context, g Generation) error {
	_, err := Ask(ctx, m.Coordinator,
		func(node *sarama.Broker) (*sarama.HeartbeatResponse, error) {
			return node.Heartbeat(&sarama.HeartbeatRequest{
				Version: m.cluster.RequestVersion(1, conn.Since{Kafka: sarama.V2_3_0_0, Version: 3}),
				GroupId: m.route.Queue, GenerationId: g.ID, MemberId: g.MemberID, GroupInstanceId: m.instance,
			})
		},
		func(response *sarama.HeartbeatResponse) error { return conn.AsError(response.Err) })
	return err
}

// Leave tries twice, in case the coordinator has moved. A member that cannot
// tell it is dropped when its lease ends.
func (m *Member) Leave(ctx context.Context) {
	for try := 0; try < 2 && m.id != "" && m.instance == nil; try++ {
		_, err := Ask(ctx, m.Coordinator,
			func(node *sarama.Broker) (*sarama.LeaveGroupResponse, error) {
				return node.LeaveGroup(&sarama.LeaveGroupRequest{Version: 1, GroupId: m.route.Queue, MemberId: m.id})
			},
			func(response *sarama.LeaveGroupResponse) error { return conn.AsError(response.Err) })
		if !conn.IsTransient(err) {
			return
		}
	}
}
