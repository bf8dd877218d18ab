package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/findings"
	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
	"github.com/mulligan/mulligan/brokers/kafka/internal/group"
	"github.com/mulligan/mulligan/brokers/kafka/internal/topology"
)

// checkLeftRetries finds the retries that the route's group left unfinished under another consumer's name.
func (d Doctor) checkLeftRetries(ctx context.Context, route driver.Route, found *findings.List) error {
	if route.Queue == route.Base {
		return nil
	}
	report := func(result findings.Result) { found.Add("left_retries", fmt.Sprintf("group %q", route.Queue), result) }
	left, err := d.leftRetries(ctx, route)
	switch {
	case conn.IsDenied(err):
		report(findings.NotChecked(fixes{d.Cluster}.grant(groupResource, route.Queue, sarama.AclOperationDescribe), "%v", err))
	case err != nil:
		return err
	case len(left) == 0:
		report(findings.Passed("it has left no retries under another consumer's name"))
	}
	for _, name := range slices.Sorted(maps.Keys(left)) {
		cure := fmt.Sprintf("run a process with the consumer named %q, and this queue, until they are done", name)
		report(findings.Fault(cure, "%d of its retries wait in the topics of consumer %q, which none of its members reads", left[name], name))
	}
	return nil
}

// leftRetries counts them by consumer.
func (d Doctor) leftRetries(ctx context.Context, route driver.Route) (map[string]int64, error) {
	coordinator := group.CoordinatorOf(d.Cluster, route.Queue)
	commits, err := coordinator.FetchAllCommits(ctx)
	if err != nil {
		return nil, err
	}
	reads, _, err := coordinator.TopicsInUse(ctx)
	if err != nil {
		return nil, err
	}
	left, seen := map[string]int64{}, map[string]bool{}
	for at := range commits {
		name, found := d.Roles.OtherConsumer(route, at.Topic)
		if !found || reads[at.Topic] || seen[name] {
			continue
		}
		seen[name] = true
		for _, topic := range topology.RetryTopics(driver.Route{Base: route.Topic + "-" + name}) {
			count, err := d.unfinishedRetries(ctx, route.Queue, topic)
			if err != nil && !conn.IsMissing(err) {
				return nil, err
			}
			left[name] += count
		}
	}
	maps.DeleteFunc(left, func(_ string, count int64) bool { return count == 0 })
	return left, nil
}
