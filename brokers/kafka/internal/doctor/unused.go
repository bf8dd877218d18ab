package doctor

import (
	"context"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/findings"
	"github.com/mulligan/mulligan/brokers/kafka/internal/commitlog"
	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
	"github.com/mulligan/mulligan/brokers/kafka/internal/fetch"
	"github.com/mulligan/mulligan/brokers/kafka/internal/group"
)

// unused is for a retry topic that is longer than [topology.NeededTier].
func (d Doctor) unused(ctx context.Context, route driver.Route, topic string) (findings.Result, error) {
	waiting, err := d.unfinishedRetries(ctx, route.Queue, topic)
	switch {
	case conn.IsDenied(err):
		return findings.NotChecked(fixes{d.Cluster}.grant(groupResource, route.Queue, sarama.AclOperationDescribe), "%v", err), nil
	case err != nil:
		return findings.Result{}, err
	case waiting > 0:
		return findings.Passed("the policy no longer needs it, but retries still wait in it (%d)", waiting), nil
	default:
		return findings.Warning("stop the consumer, see that the doctor still says this, and run: "+fixes{d.Cluster}.remove(topic),
			"it is empty of waiting retries, and no longer needed, unless a handler asks for so long a wait by retry.After or retry.Defer"), nil
	}
}

// unfinishedRetries counts the records of a topic that the group has yet to finish.
func (d Doctor) unfinishedRetries(ctx context.Context, groupName, topic string) (count int64, _ error) {
	ranges, err := fetch.Ranges(ctx, d.Cluster, topic)
	if err != nil {
		return 0, err
	}
	var stored []int32
	for _, r := range ranges {
		if r.Start < r.End {
			stored = append(stored, r.Partition)
		}
	}
	if len(stored) == 0 {
		return 0, nil
	}
	commits, err := group.CoordinatorOf(d.Cluster, groupName).FetchCommits(ctx, map[string][]int32{topic: stored})
	for _, r := range ranges {
		progress, _ := commitlog.Restore(commits[r.TopicPartition])
		count += progress.UnfinishedBetween(r.Start, r.End)
	}
	return count, err
}
