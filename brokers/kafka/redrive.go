package kafka

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
	"github.com/mulligan/mulligan/brokers/kafka/internal/group"
	"github.com/mulligan/mulligan/brokers/kafka/internal/topology"
	"github.com/mulligan/mulligan/brokers/kafka/internal/wire"
	"github.com/mulligan/mulligan/deadletter"
)

func (b *broker) Send(ctx context.Context, to driver.Address, parcels []driver.Parcel) []error {
	topic := cmp.Or(to.Queue, to.Topic)
	if err := topology.CheckName(topic); err != nil {
		return slices.Repeat([]error{fmt.Errorf("%w: %w", deadletter.ErrUndeliverable, err)}, len(parcels))
	}
	if target := b.redriveTargets[topic]; target != nil {
		if err := target.checkRead(ctx, b); err != nil {
			return slices.Repeat([]error{err}, len(parcels))
		}
		parcels = slices.Clone(parcels)
		for i := range parcels {
			parcels[i].Message = wire.WithGroup(parcels[i].Message, target.route)
		}
	}
	results := b.producer.SendCopies(ctx, topic, parcels...)
	// Other letters may name other topics, which are within reach.
	if first := slices.IndexFunc(results, conn.OutOfReach); first >= 0 && !b.roles.Has(topic) {
		skipped := fmt.Errorf("%w: %w", deadletter.ErrUndeliverable, results[first])
		for i, err := range results {
			if err != nil {
				results[i] = skipped
			}
		}
	}
	return results
}

// redriveTarget is the retry topic through which a route takes redriven letters.
type redriveTarget struct {
	route driver.Route
	// read is set once the route's group is not known to read another in its place.
	read atomic.Bool
}

// checkRead refuses a config that has a real group under another consumer's name,
// whose retry topics that group will never read. A group that has yet to start passes.
func (target *redriveTarget) checkRead(ctx context.Context, b *broker) error {
	route := target.route
	if target.read.Load() || route.Queue == route.Base {
		return nil
	}
	commits, err := group.CoordinatorOf(b.cluster, route.Queue).FetchAllCommits(ctx)
	if err != nil && !conn.IsDenied(err) {
		return err
	}
	if _, started := commits[conn.TopicPartition{Topic: route.RedriveQueue, Partition: 0}]; !started {
		for at := range commits {
			if other, found := b.roles.OtherConsumer(route, at.Topic); found {
				return fmt.Errorf("group %q reads the retries of consumer %q, and has never read those of %q: correct the consumer's name in the config, or start it first",
					route.Queue, other, route.Consumer)
			}
		}
	}
	target.read.Store(true)
	return nil
}
