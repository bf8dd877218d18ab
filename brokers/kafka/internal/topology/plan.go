package topology

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/mulligan/mulligan/brokers/driver"
)

// Plan lists the route's topics as Prepare would create them, and says which exist. Those have their own number of partitions.
func (p *Provisioner) Plan(ctx context.Context, route driver.Route) ([]driver.Resource, error) {
	specs := Specs(route, NeededTier(route), p.config.DeadLetterRetention)
	existing, err := DescribeRoute(ctx, p.cluster, specs)
	if err != nil {
		return nil, err
	}
	resources := make([]driver.Resource, len(specs))
	for i, spec := range specs {
		detail := p.detail(spec, existing)
		planned := map[string]string{
			"partitions":         strconv.Itoa(cmp.Or(len(existing.Partitions[spec.Name]), int(detail.NumPartitions))),
			"replication_factor": strconv.Itoa(int(detail.ReplicationFactor)),
		}
		for name, value := range detail.ConfigEntries {
			planned[name] = *value
		}
		if planned[SizeLimitSetting] != "" && existing.SourceSettings == nil {
			planned[SizeLimitSetting] = fmt.Sprintf("the source's + %d", Headroom)
		}
		resources[i] = driver.Resource{Kind: "topic", Name: spec.Name, Source: spec.Role == RoleSource, Settings: planned}
		if !slices.Contains(existing.Hidden, spec.Name) {
			resources[i].Exists = new(!slices.Contains(existing.Missing, spec.Name))
		}
	}
	return resources, nil
}
