package rabbitmq

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/conn"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/management"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/scan"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/topology"
)

type broker struct {
	options
	*connections
	names *topology.Names
	// management is nil where the config names no management API.
	management *management.API
	// releases stand for the Close of connections and of management.
	releases  []func()
	isPooled  bool
	provision bool
	log       *slog.Logger
	scanner   *scan.Scanner
	// warned is the set of consumers whose queue has been remarked on.
	warned        sync.Map
	warnedOfNotes sync.Once
	// streams is the set of those that are open.
	streams sync.Map
}

func (b *broker) Resolve(routes []driver.Route) error { return b.names.Resolve(routes) }

// Ping asks no queue itself, so that a client can be opened during a failover.
func (b *broker) Ping(ctx context.Context) error {
	err := b.publisher.Ping(ctx)
	return errors.Join(err, b.conditions(func(s *stream) *condition { return &s.unreachable }))
}

// Degraded implements [driver.Degradable].
func (b *broker) Degraded() error {
	return b.conditions(func(s *stream) *condition { return &s.degraded })
}

func (b *broker) PrepareTopic(ctx context.Context, topic string) error {
	return b.endpoint.Administer(ctx, func(c *conn.Conn) error {
		_, err := topology.Provision(c, b.names.TopicSpecs(topic, c.MajorVersion()))
		return err
	})
}

func (b *broker) Prepare(ctx context.Context, route driver.Route) error {
	return b.endpoint.Administer(ctx, func(c *conn.Conn) error {
		prepare := topology.Require
		if b.provision {
			prepare = topology.Provision
		}
		missing, err := prepare(c, b.names.RouteSpecs(route, c.MajorVersion()))
		if err == nil {
			b.warnIfAdopted(route, missing)
			b.provisionNotes(c)
		}
		return err
	})
}

// warnIfAdopted says, once, what the first look at a route has found. AMQP cannot
// read a queue's arguments, but one that is older than its wait queues was
// made by something else.
func (b *broker) warnIfAdopted(route driver.Route, missing []topology.Spec) {
	_, done := b.warned.LoadOrStore(route.Consumer, struct{}{})
	if done {
		return
	}
	log := b.log.With("consumer", route.Consumer, "queue", route.Queue)
	const hazard = "its delivery limit cannot be read, and one under 20 can take a healthy message after repeated stops"
	switch {
	case topology.HasQueue(missing, route.Queue), route.ReadsDeadLetters && b.provision:
	case topology.HasQueue(missing, route.RetryQueue(topology.RequiredTier)):
		log.Warn("adopting a queue that was made elsewhere; " + hazard)
	case !b.provision:
		log.Info("using the queue as it is; " + hazard)
	}
	if !b.provision && len(missing) > 0 {
		log.Info("doing without optional exchanges and queues", "missing", topology.Describe(missing))
	}
}

func (b *broker) Close() error {
	for _, release := range b.releases {
		release()
	}
	return nil
}
