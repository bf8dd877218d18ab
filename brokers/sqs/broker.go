package sqs

import (
	"context"
	"log/slog"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/sqs/internal/conn"
	"github.com/mulligan/mulligan/brokers/sqs/internal/scan"
	"github.com/mulligan/mulligan/brokers/sqs/internal/topology"
	"github.com/mulligan/mulligan/internal/awsname"
	"github.com/mulligan/mulligan/internal/wait"
)

type broker struct {
	url         conn.URL
	log         *slog.Logger
	connector   *conn.Connector
	names       *topology.Names
	provisioner *topology.Provisioner
	scanner     *scan.Scanner

	// sends runs the senders' calls.
	sends *wait.Group
	// The senders are by name or ARN on AWS.
	queueSenders, topicSenders conn.Cache[*sender]
}

func (b *broker) Resolve(routes []driver.Route) error { return b.names.Resolve(routes) }

func (b *broker) Ping(ctx context.Context) error {
	return b.connector.Ping(ctx, len(b.names.Routes()) > 0)
}

func (b *broker) Prepare(ctx context.Context, route driver.Route) error {
	_, err := b.provisioner.Provision(ctx, route)
	return err
}

func (b *broker) PrepareTopic(ctx context.Context, topic string) error {
	return b.provisioner.ProvisionTopic(ctx, topic)
}

func (b *broker) Consume(ctx context.Context, route driver.Route) (driver.Stream, error) {
	api, err := b.connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	existing, err := b.provisioner.Existing(ctx, route)
	if err != nil {
		return nil, err
	}
	inherited, err := b.inheritedReceives(ctx, api, route)
	if err != nil {
		return nil, err
	}
	api, source, group := api.For(route.Queue), existing.Source, wait.NewGroup()
	s := &stream{
		api: api, provisioner: b.provisioner, route: route, existing: existing,
		retriesInPlace: b.names.RetriesInPlace(route), inherited: inherited,
		log:         b.log.With("consumer", route.Consumer, "queue", route.Queue),
		group:       group,
		changes:     api.NewVisibilityChanger(group, source.URL),
		retries:     newQueueSender(b.sends, api, source.Name, source.URL),
		deadLetters: newQueueSender(b.sends, api, existing.DeadLetters.Name, existing.DeadLetters.URL),
		duplicates:  duplicateFilter{leases: map[string]*lease{}},
	}
	if awsname.IsFIFO(route.Queue) {
		s.deletes = api.NewDeleter(group, source.URL, 0)
		return s, nil
	}
	s.deletes = api.NewDeleter(group, source.URL, deleteLinger)
	return filteredStream{s}, nil
}

// inheritedReceives is the maxReceiveCount of the queue whose dead letters route
// reads. A process that only reads those may have no access to that queue.
func (b *broker) inheritedReceives(ctx context.Context, api *conn.API, route driver.Route) (int, error) {
	for _, owner := range b.names.Routes() {
		if owner.DeadLetterQueue == route.Queue {
			q, err := topology.FindQueue(ctx, api, owner.Queue)
			if conn.IsDenied(err) {
				return 0, nil
			}
			return q.MaxReceives, err
		}
	}
	return 0, nil
}

func (b *broker) Close() error {
	b.sends.Stop()
	b.connector.Close()
	return nil
}
