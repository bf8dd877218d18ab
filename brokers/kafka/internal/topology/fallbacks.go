package topology

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
)

// ManagedSizeCaps are the highest max.message.bytes of MSK Serverless, and of Confluent Cloud's kinds of cluster.
var ManagedSizeCaps = []int{8 << 20, 20 << 20}

// isRefusal reports whether the cluster would not create a topic as it was asked for.
func isRefusal(err error) bool {
	return conn.IsAny(err, sarama.ErrPolicyViolation, sarama.ErrInvalidConfig, sarama.ErrInvalidRequest)
}

// createAsAllowed creates the topics and, for each that the cluster refuses, asks
// for less. It does not read the refusal, which every service words in its own way.
func (p *Provisioner) createAsAllowed(ctx context.Context, existing ExistingRoute, specs []Spec, details map[string]*sarama.TopicDetail) error {
	if err := createTopics(ctx, p.cluster, details); !isRefusal(err) {
		return err
	}
	for _, spec := range specs {
		if err := p.createFirstAllowed(ctx, spec, variantsOf(*details[spec.Name], existing)); err != nil {
			return err
		}
	}
	return nil
}

func (p *Provisioner) createFirstAllowed(ctx context.Context, spec Spec, variants []variant) error {
	var first, last error
	for _, v := range variants {
		last = createTopics(ctx, p.cluster, map[string]*sarama.TopicDetail{spec.Name: &v.detail})
		if last == nil && len(v.changes) > 0 {
			p.config.Logger.Warn("the cluster refused a new topic's settings, and took others; mulligan doctor says whether that matters",
				"topic", spec.Name, "with", strings.Join(v.changes, ", "), "refusal", first)
		}
		if !isRefusal(last) {
			return last
		}
		if first == nil {
			first = last
		}
	}
	if last.Error() != first.Error() {
		first = fmt.Errorf("%w; and when asked for less: %w", first, last)
	}
	return fmt.Errorf("%w (asked for %s): %s", first, variants[0], refusalCure(spec))
}

func refusalCure(spec Spec) string {
	const byHand = "create the topic yourself, as near to that as the cluster allows, and run mulligan doctor"
	switch spec.Role {
	case RoleSource:
		return "set partitions and replication_factor to what the cluster allows, or create the topic yourself"
	case RoleRetries:
		return "check replication_factor and retry_partitions, or " + byHand
	case RoleDeadLetters:
		return "if the cluster limits retention, set dead_letter_retention to its longest; otherwise check replication_factor, or " + byHand
	case RoleRemovals:
		return "check replication_factor or, if the cluster has no compaction, create the topic yourself with retention.ms=-1 and retention.bytes=-1"
	default:
		return "check replication_factor, or " + byHand
	}
}

// variant is one way to ask for a topic.
type variant struct {
	detail sarama.TopicDetail
	// changes say how it differs from what is wanted.
	changes []string
}

func (v variant) String() string {
	words := []string{fmt.Sprintf("partitions=%d", v.detail.NumPartitions), fmt.Sprintf("replicas=%d", v.detail.ReplicationFactor)}
	for _, name := range slices.Sorted(maps.Keys(v.detail.ConfigEntries)) {
		words = append(words, name+"="+*v.detail.ConfigEntries[name])
	}
	return strings.Join(words, " ")
}

// fallback changes one thing in a request, and says what.
type fallback func(*sarama.TopicDetail) string

// variantsOf returns wanted, and then every mix of fallbacks, each before any
// that gives up more. None gives up retention, compaction, replicas, or room for
// the source's largest message.
func variantsOf(wanted sarama.TopicDetail, existing ExistingRoute) []variant {
	variants := []variant{{detail: wanted}}
	for _, alternatives := range fallbacksFor(wanted, existing) {
		before := variants
		for _, apply := range alternatives {
			for _, v := range before {
				v.detail.ConfigEntries = maps.Clone(v.detail.ConfigEntries)
				change := apply(&v.detail)
				variants = append(variants, variant{v.detail, append(slices.Clone(v.changes), change)})
			}
		}
	}
	return variants
}

// fallbacksFor returns the alternatives for each thing that may be given up.
func fallbacksFor(wanted sarama.TopicDetail, existing ExistingRoute) (all [][]fallback) {
	if wanted.ReplicationFactor < defaultReplicationFactor && len(existing.Nodes) >= defaultReplicationFactor {
		all = append(all, []fallback{func(d *sarama.TopicDetail) string {
			d.ReplicationFactor = defaultReplicationFactor
			return fmt.Sprintf("%d replicas", d.ReplicationFactor)
		}})
	}
	if wanted.ConfigEntries[SizeLimitSetting] != nil {
		all = append(all, smallerSizeLimits(existing.SourceSettings))
	}
	if limit, known := existing.SourceSettings.Number(RetentionBytesSetting); wanted.ConfigEntries[RetentionBytesSetting] != nil && (!known || limit < 0) {
		all = append(all, []fallback{leaveOut(RetentionBytesSetting)})
	}
	for _, setting := range []string{UncleanSetting, InSyncSetting} {
		if wanted.ConfigEntries[setting] != nil {
			all = append(all, []fallback{leaveOut(setting)})
		}
	}
	return all
}

func smallerSizeLimits(source Settings) (smaller []fallback) {
	least := source.SizeLimit()
	for _, limit := range ManagedSizeCaps {
		if least < limit && limit < WithHeadroom(least) {
			smaller = append(smaller, limitSize(limit))
		}
	}
	smaller = append(smaller, limitSize(least))
	// A limit that is the source's own may be above the cluster's default.
	if source[SizeLimitSetting].Source != sarama.SourceTopic || source[SizeLimitSetting].ReadOnly {
		smaller = append(smaller, leaveOut(SizeLimitSetting))
	}
	return smaller
}

func limitSize(limit int) fallback {
	return func(d *sarama.TopicDetail) string {
		d.ConfigEntries[SizeLimitSetting] = new(strconv.Itoa(limit))
		return fmt.Sprintf("%s=%d", SizeLimitSetting, limit)
	}
}

func leaveOut(setting string) fallback {
	return func(d *sarama.TopicDetail) string {
		delete(d.ConfigEntries, setting)
		return "no " + setting
	}
}
