// Package doctor checks a route's topics and its group for ways to lose a message,
// and words the cures. It changes nothing.
package doctor

import (
	"context"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/findings"
	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
	"github.com/mulligan/mulligan/brokers/kafka/internal/topology"
)

// Doctor checks the topics and the groups of one cluster.
type Doctor struct {
	Cluster *conn.Cluster
	Roles   topology.Roles
	// DeadLetterRetention is 0 for no limit.
	DeadLetterRetention time.Duration
}

// Examine returns a finding for each check of the route's topics, and then of its group.
func (d Doctor) Examine(ctx context.Context, route driver.Route) ([]driver.Finding, error) {
	specs := topology.Specs(route, topology.LongestTier, d.DeadLetterRetention)
	existing, err := topology.DescribeRoute(ctx, d.Cluster, specs)
	if err != nil {
		return nil, err
	}
	var found findings.List
	needed := topology.NeededTier(route)
	for _, spec := range specs {
		spare := spec.Tier > needed
		if spare && existing.Partitions[spec.Name] == nil {
			continue
		}
		c := &topicCheck{Spec: spec, ExistingRoute: existing, route: route, fixes: fixes{d.Cluster}, found: &found}
		existence := c.existence()
		c.report("topic", existence)
		if existence.Verdict != driver.Passed {
			continue
		}
		c.own, err = topology.ReadSettings(ctx, d.Cluster, spec.Name)
		if err != nil && !conn.IsDenied(err) {
			return nil, err
		}
		c.run()
		if spare {
			result, err := d.unused(ctx, route, spec.Name)
			if err != nil {
				return nil, err
			}
			c.report("unused", result)
		}
	}
	err = d.checkLeftRetries(ctx, route, &found)
	return found, err
}

// topicCheck runs the checks of one topic.
type topicCheck struct {
	topology.Spec
	topology.ExistingRoute
	route driver.Route
	fixes fixes
	// own is nil where this user may not read the topic's settings.
	own   topology.Settings
	found *findings.List
}

func (c *topicCheck) run() {
	c.check("replicas", "", c.replication)
	switch {
	case c.Role == topology.RoleRemovals:
		c.check("compaction", topology.CleanupSetting, c.removalsLast)
	case c.Role == topology.RoleSource && c.route.Ordering == driver.OrderStrict:
		c.check("compaction", topology.CleanupSetting, c.compaction)
		c.check("retention", topology.RetentionSetting, c.holdsLast)
		c.check("retention_bytes", topology.RetentionBytesSetting, c.sizeCap)
	case c.Retention != 0:
		c.check("compaction", topology.CleanupSetting, c.compaction)
		c.check("retention", topology.RetentionSetting, c.retentionTime)
		c.check("retention_bytes", topology.RetentionBytesSetting, c.sizeCap)
	}
	if c.HasOnlyCopies() {
		c.check("message_size", topology.SizeLimitSetting, c.sizeLimit)
	}
	if c.MustLast() {
		c.check("in_sync_replicas", topology.InSyncSetting, c.inSync)
		c.check("unclean_election", topology.UncleanSetting, c.election)
	}
}

// check reports a result if the setting that it needs, if any, is known.
func (c *topicCheck) check(name, setting string, result func() findings.Result) {
	if setting != "" && c.own[setting].Value == "" {
		c.report(name, c.unread(c.Name, c.own, setting))
	} else {
		c.report(name, result())
	}
}

// unread is the result of a check whose setting is not among those that are known.
func (c *topicCheck) unread(topic string, known topology.Settings, setting string) findings.Result {
	if known != nil {
		return findings.NotChecked(c.fixes.show(topic), "the cluster does not show the %s of topic %q", setting, topic)
	}
	return findings.NotChecked(c.fixes.grant(topicResource, topic, sarama.AclOperationDescribeConfigs),
		"this user lacks DescribeConfigs on topic %q, and cannot read its %s", topic, setting)
}

func (c *topicCheck) report(check string, result findings.Result) {
	c.found.Add(check, fmt.Sprintf("topic %q", c.Name), result)
}
