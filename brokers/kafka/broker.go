package kafka

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"

	stock "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
	"github.com/mulligan/mulligan/brokers/kafka/internal/doctor"
	"github.com/mulligan/mulligan/brokers/kafka/internal/produce"
	"github.com/mulligan/mulligan/brokers/kafka/internal/scan"
	"github.com/mulligan/mulligan/brokers/kafka/internal/topology"
	"github.com/mulligan/mulligan/internal/wait"
)

var _ driver.Degradable = (*broker)(nil)

// broker is an open cluster. The way of a message is in this package:
//
//   - stream.go stays in the group, and assignment.go owns partitions between two rebalances.
//   - fetcher.go, by the rules in polls.go, fills the buffers in partition.go, from which assignment.go hands out deliveries.
//   - delivery.go settles one. copies.go writes its retry or dead letter, and retrytopics.go says where a retry waits.
//   - commit.go commits the offsets of what is settled.
//
// The rest it leaves to the packages under internal.
type broker struct {
	cluster     *conn.Cluster
	producer    *produce.Producer
	provisioner *topology.Provisioner
	scanner     *scan.Scanner
	doctor      doctor.Doctor
	marshaler   stock.MarshalerUnmarshaler
	logger      *slog.Logger
	tasks       *wait.Group
	provision   bool

	// Resolve fills these two. redriveTargets is by topic.
	roles          topology.Roles
	redriveTargets map[string]*redriveTarget
	// streams is the set of those that are open.
	streams sync.Map
}

func newBroker(cluster *conn.Cluster, tasks *wait.Group, marshaler stock.MarshalerUnmarshaler, settings driver.Settings) *broker {
	b := &broker{
		cluster: cluster, producer: produce.New(cluster, tasks), provisioner: topology.NewProvisioner(cluster, settings),
		marshaler: marshaler, logger: settings.Logger, tasks: tasks, provision: settings.Provision,
		roles: topology.Roles{}, redriveTargets: map[string]*redriveTarget{},
	}
	b.scanner = scan.New(cluster, b.producer, b.provisioner, b.roles)
	b.doctor = doctor.Doctor{Cluster: cluster, Roles: b.roles, DeadLetterRetention: settings.DeadLetterRetention}
	return b
}

func (b *broker) Resolve(routes []driver.Route) error {
	for i := range routes {
		route := &routes[i]
		route.Queue, route.QueueIsGroup = cmp.Or(route.Queue, route.Base), true
		route.RedriveQueue = route.RetryQueue(topology.ShortestTier)
		route.Lease = cmp.Or(route.Lease, defaultLease)
		if err := topology.CheckNames(*route); err != nil {
			return err
		}
		b.roles.Add(*route)
		b.redriveTargets[route.RedriveQueue] = &redriveTarget{route: *route}
	}
	return nil
}

func (b *broker) Prepare(ctx context.Context, route driver.Route) error {
	return b.provisioner.Provision(ctx, route)
}

func (b *broker) PrepareTopic(ctx context.Context, topic string) error {
	return b.provisioner.ProvisionTopic(ctx, topic)
}

// Ping also gives the present cause of a write that is blocked, and of a read or a commit that is refused.
func (b *broker) Ping(ctx context.Context) error {
	if err := b.cluster.Ping(ctx); err != nil {
		return err
	}
	return errors.Join(append(b.streamFaults(false), b.producer.Blocked())...)
}

// Degraded names the reads and commits that wait for a node, which no other process could make either.
func (b *broker) Degraded() error { return errors.Join(b.streamFaults(true)...) }

func (b *broker) streamFaults(transient bool) (faults []error) {
	for s := range b.streams.Range {
		for _, fault := range s.(*stream).faults() {
			if conn.IsTransient(fault) == transient {
				faults = append(faults, fault)
			}
		}
	}
	return faults
}

func (b *broker) Close() error {
	b.tasks.Stop()
	b.cluster.Close()
	return nil
}
