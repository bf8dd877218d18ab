package topology

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
	"github.com/mulligan/mulligan/internal/wait"
)

// Provisioner creates topics, and says which it would create.
type Provisioner struct {
	cluster *conn.Cluster
	config  driver.Settings
}

// NewProvisioner takes from config whether it may create topics, and their partitions, replicas and retention.
func NewProvisioner(cluster *conn.Cluster, config driver.Settings) *Provisioner {
	return &Provisioner{cluster, config}
}

// ProvisionTopic creates a topic to publish to, if it is missing.
func (p *Provisioner) ProvisionTopic(ctx context.Context, topic string) error {
	if err := CheckName(topic); err != nil {
		return err
	}
	existing, err := Describe(ctx, p.cluster, topic)
	if err != nil || len(existing.Missing) == 0 {
		return err
	}
	return p.create(ctx, ExistingRoute{Existing: existing}, Spec{Name: topic, Role: RoleSource})
}

// Provision creates the route's missing topics or, where it may not, names those that a consumer needs.
func (p *Provisioner) Provision(ctx context.Context, route driver.Route) error {
	return p.ProvisionUpTo(ctx, route, NeededTier(route))
}

// ProvisionUpTo is like Provision, with the retry topics up to the given tier.
func (p *Provisioner) ProvisionUpTo(ctx context.Context, route driver.Route, tier time.Duration) error {
	specs := Specs(route, tier, p.config.DeadLetterRetention)
	if !p.config.Provision {
		specs = slices.DeleteFunc(specs, Spec.Optional)
	} else if err := p.ProvisionTopic(ctx, route.Topic); err != nil {
		return err
	}
	existing, err := Describe(ctx, p.cluster, namesOf(specs)...)
	if err != nil || len(existing.Missing) == 0 {
		return err
	}
	if !p.config.Provision {
		return conn.MissingTopics(existing.Missing...)
	}
	source, err := ReadSettings(ctx, p.cluster, route.Topic)
	if err != nil {
		return err
	}
	specs = slices.DeleteFunc(specs, func(spec Spec) bool { return !slices.Contains(existing.Missing, spec.Name) })
	return p.create(ctx, ExistingRoute{Existing: existing, Source: route.Topic, SourceSettings: source}, specs...)
}

func (p *Provisioner) createAs(ctx context.Context, existing ExistingRoute, specs []Spec) error {
	details := map[string]*sarama.TopicDetail{}
	for _, spec := range specs {
		details[spec.Name] = p.detail(spec, existing)
	}
	return p.createAsAllowed(ctx, existing, specs, details)
}

// create returns once the new topics can be used, which is a moment after the
// cluster says that it has created them.
func (p *Provisioner) create(ctx context.Context, existing ExistingRoute, specs ...Spec) error {
	// A node that is down is not listed, but can be given replicas: only a refusal shows that there is none.
	existing.unseenNodes = max(defaultReplicationFactor-len(existing.Nodes), 0)
	err := p.createAs(ctx, existing, specs)
	for errors.Is(err, sarama.ErrInvalidReplicationFactor) && existing.unseenNodes > 0 {
		existing.unseenNodes--
		err = p.createAs(ctx, existing, specs)
	}
	if errors.Is(err, sarama.ErrInvalidReplicationFactor) {
		return fmt.Errorf("the cluster has too few nodes up for %d replicas (start those that are down, or set the broker's replication_factor lower): %w",
			p.detail(specs[0], existing).ReplicationFactor, err)
	}
	if err != nil {
		return err
	}
	for {
		now, err := Describe(ctx, p.cluster, namesOf(specs)...)
		if err != nil || len(now.Missing) == 0 && !now.Leaderless {
			return err
		}
		if !wait.Sleep(ctx, 20*time.Millisecond) {
			return fmt.Errorf("wait for the new topics %q: %w", namesOf(specs), ctx.Err())
		}
	}
}

// ProvisionRemovals creates the topic of removals of a dead-letter topic, which is missing.
func (p *Provisioner) ProvisionRemovals(ctx context.Context, deadLetterTopic string, existing Existing) error {
	if !p.config.Provision {
		return driver.Missing(fmt.Sprintf("compacted topic %q, which notes the letters that are removed", RemovalsTopic(deadLetterTopic)))
	}
	return p.create(ctx, ExistingRoute{Existing: existing}, removalsSpec(deadLetterTopic))
}

func createTopics(ctx context.Context, cluster *conn.Cluster, topics map[string]*sarama.TopicDetail) error {
	_, err := conn.UntilAvailable(ctx, cluster, conn.FailoverTimeout, func() (struct{}, error) { return struct{}{}, createOnce(ctx, cluster, topics) })
	return err
}

func createOnce(ctx context.Context, cluster *conn.Cluster, topics map[string]*sarama.TopicDetail) error {
	// Under KRaft this names a node at random, which passes the request on.
	metadata, err := cluster.MetadataOnce(ctx)
	if err != nil {
		return err
	}
	controller := cluster.NodeAddr(metadata.ControllerID)
	if controller == "" {
		return sarama.ErrControllerNotAvailable
	}
	response, err := conn.AskNode(ctx, cluster, controller, conn.ToAsk, func(node *sarama.Broker) (*sarama.CreateTopicsResponse, error) {
		return node.CreateTopics(sarama.NewCreateTopicsRequest(cluster.Sarama.Version, topics, 10*time.Second, false))
	})
	if err != nil {
		return err
	}
	var errs []error
	var refused []string
	for _, topic := range slices.Sorted(maps.Keys(response.TopicErrors)) {
		switch result := response.TopicErrors[topic]; result.Err {
		case sarama.ErrNoError, sarama.ErrTopicAlreadyExists:
		case sarama.ErrTopicAuthorizationFailed, sarama.ErrClusterAuthorizationFailed:
			refused = append(refused, topic)
		default:
			errs = append(errs, fmt.Errorf("create topic %q: %w", topic, result))
		}
	}
	if len(refused) > 0 {
		errs = append(errs, conn.DeniedOnTopics(sarama.AclOperationCreate, refused...))
	}
	return errors.Join(errs...)
}
