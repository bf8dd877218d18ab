package kafka

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/mulligan/mulligan/brokers/driver"
)

var _ driver.Inspector = (*broker)(nil)

func (b *broker) Plan(ctx context.Context, route driver.Route) ([]driver.Resource, error) {
	topics := b.blueprints(route)
	at, err := b.visit(ctx, topics)
	if err != nil {
		return nil, err
	}
	resources := make([]driver.Resource, len(topics))
	for i, t := range topics {
		detail := b.detail(t, at)
		planned := map[string]string{
			"partitions":         strconv.Itoa(int(detail.NumPartitions)),
			"replication_factor": strconv.Itoa(int(detail.ReplicationFactor)),
		}
		for name, value := range detail.ConfigEntries {
			planned[name] = *value
		}
		if planned[sizeLimitSetting] != "" && at.sourceSettings == nil {
			planned[sizeLimitSetting] = fmt.Sprintf("the source's + %d", headroom)
		}
		resources[i] = driver.Resource{Kind: "topic", Name: t.name, Settings: planned}
		if !slices.Contains(at.hidden, t.name) {
			resources[i].Exists = new(!slices.Contains(at.missing, t.name))
		}
	}
	return resources, nil
}

// visit learns as much about a route's topics as this user may.
func (b *broker) visit(ctx context.Context, topics []blueprint) (at site, err error) {
	at.source = topics[0].name
	if at.survey, err = b.look(ctx, namesOf(topics)...); err != nil {
		return site{}, err
	}
	if at.sourceSettings, err = b.admin.settings(ctx, at.source); err != nil && !outOfReach(err) {
		return site{}, err
	}
	return at, nil
}
