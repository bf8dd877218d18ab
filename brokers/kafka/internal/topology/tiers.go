package topology

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
	"github.com/mulligan/mulligan/internal/wait"
)

// A tier is the longest wait of a retry topic. Waits of one order of size share
// a topic, so that a short one is never far behind a long one.
const (
	ShortestTier = 5 * time.Second
	// BaseTier is the longest that every consumer has. It makes any longer wait by hops.
	BaseTier    = time.Minute
	LongestTier = 24 * time.Hour
)

// Tiers has all that can exist, the shortest first. They name topics, and must not change.
var Tiers = []time.Duration{ShortestTier, BaseTier, 15 * time.Minute, LongestTier}

// TierFor returns the shortest tier that covers delay, or else the longest.
func TierFor(delay time.Duration) time.Duration {
	i, _ := slices.BinarySearch(Tiers, min(delay, LongestTier))
	return Tiers[i]
}

// NeededTier is the longest that the route's policy, its profiles and its outage pause reach. The route gets all up to it.
func NeededTier(route driver.Route) time.Duration {
	longest := BaseTier
	if route.MaxPause > 0 {
		longest = driver.LongestOutageWait
	}
	for _, policy := range append(slices.Collect(maps.Values(route.Profiles)), route.Policy) {
		for delay := range wait.Longest(policy) {
			longest = max(longest, delay)
		}
	}
	return TierFor(longest)
}

// RetryTopics lists all that the route can have, the shortest tier first.
func RetryTopics(route driver.Route) []string {
	topics := make([]string, len(Tiers))
	for i, tier := range Tiers {
		topics[i] = route.RetryQueue(tier)
	}
	return topics
}

// TiersByTopic has each topic that the route's group reads if it exists, with 0 for the source.
func TiersByTopic(route driver.Route) map[string]time.Duration {
	tiers := map[string]time.Duration{route.Topic: 0}
	for _, tier := range Tiers {
		tiers[route.RetryQueue(tier)] = tier
	}
	return tiers
}

// ConsumedTopics divides the topics of [TiersByTopic] by whether a consumer can do without them.
func ConsumedTopics(route driver.Route) (required, optional []string) {
	for topic, tier := range TiersByTopic(route) {
		if tier <= BaseTier {
			required = append(required, topic)
		} else {
			optional = append(optional, topic)
		}
	}
	return required, optional
}

// Access is what a consumer may do with one of its longer retry topics.
type Access int

// Each access includes the one before. A topic that is missing has none.
const (
	NoAccess Access = iota
	ReadAccess
	WriteAccess
)

// FindOptional asks one node which of the route's longer retry topics this user can read. One
// that it cannot must stay out of the group's subscription, or every commit would be refused.
func FindOptional(ctx context.Context, cluster *conn.Cluster, route driver.Route) (map[string]Access, error) {
	_, optional := ConsumedTopics(route)
	metadata, err := cluster.MetadataOnce(ctx, optional...)
	if err != nil {
		return nil, err
	}
	found := map[string]Access{}
	for _, topic := range metadata.Topics {
		switch allowed := Operations(topic.TopicAuthorizedOperations); {
		case topic.Err == sarama.ErrUnknownTopicOrPartition, topic.Err == sarama.ErrTopicAuthorizationFailed, allowed.Forbid(sarama.AclOperationRead):
		case allowed.Forbid(sarama.AclOperationWrite):
			found[topic.Name] = ReadAccess
		default:
			found[topic.Name] = WriteAccess
		}
	}
	return found, nil
}

// DescribeConsumed fails where a topic that the route's group must read is missing or hidden.
// So Missing and Hidden have only longer retry topics.
func DescribeConsumed(ctx context.Context, cluster *conn.Cluster, route driver.Route) (Existing, error) {
	required, optional := ConsumedTopics(route)
	existing, err := describeVisible(ctx, cluster, append(optional, required...)...)
	onlyRequired := func(topics []string) []string {
		return slices.DeleteFunc(slices.Clone(topics), func(topic string) bool { return !slices.Contains(required, topic) })
	}
	if hidden := onlyRequired(existing.Hidden); len(hidden) > 0 {
		return Existing{}, conn.DeniedOnTopics(sarama.AclOperationDescribe, hidden...)
	}
	if missing := onlyRequired(existing.Missing); len(missing) > 0 {
		return Existing{}, conn.MissingTopics(missing...)
	}
	return existing, err
}
