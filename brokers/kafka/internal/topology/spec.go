package topology

import (
	"cmp"
	"math"
	"strconv"
	"time"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/driver"
)

const (
	defaultPartitions        = 4
	defaultRetryPartitions   = 4
	defaultReplicationFactor = 3
	// retryRetention lets a waiting retry outlast a consumer that is down, as well as its delay.
	retryRetention   = 14 * 24 * time.Hour
	receiptRetention = time.Hour
	// NoLimit is a retention.ms of -1.
	NoLimit = -time.Millisecond
	// Headroom lets a record that just fits its source take a failure record.
	Headroom = 64 << 10
)

// Role is what a topic holds, in words for people.
type Role string

// The roles of a route's topics.
const (
	RoleSource      Role = "messages"
	RoleRetries     Role = "waiting retries"
	RoleDeadLetters Role = "dead letters"
	RoleSuspects    Role = "crash log entries"
	RoleReceipts    Role = "receipts"
	RoleRemovals    Role = "removals of dead letters"
)

// Spec is one of a route's topics, as Prepare, Plan and Examine all see it.
type Spec struct {
	Name string
	Role Role
	// Retention is 0 for the source and the removals, which get no retention from here.
	Retention time.Duration
	// Tier is 0 but for a retry topic.
	Tier time.Duration
}

// Specs lists the source first, and the retry topics up to the given tier.
func Specs(route driver.Route, upTo, deadLetterRetention time.Duration) []Spec {
	all := []Spec{{Name: route.Topic, Role: RoleSource}}
	for _, tier := range Tiers {
		if tier <= upTo {
			all = append(all, Spec{Name: route.RetryQueue(tier), Role: RoleRetries, Retention: retryRetention, Tier: tier})
		}
	}
	return append(all,
		Spec{Name: route.DeadLetterQueue, Role: RoleDeadLetters, Retention: cmp.Or(deadLetterRetention, NoLimit)},
		removalsSpec(route.DeadLetterQueue),
		Spec{Name: route.ReceiptQueue, Role: RoleReceipts, Retention: receiptRetention},
		Spec{Name: route.SuspectQueue, Role: RoleSuspects, Retention: driver.SuspectRetention},
	)
}

func removalsSpec(deadLetterTopic string) Spec {
	return Spec{Name: RemovalsTopic(deadLetterTopic), Role: RoleRemovals}
}

func namesOf(specs []Spec) []string {
	names := make([]string, len(specs))
	for i, spec := range specs {
		names[i] = spec.Name
	}
	return names
}

// Optional topics are those that a consumer can do without.
func (spec Spec) Optional() bool {
	return spec.Role == RoleReceipts || spec.Role == RoleRemovals || spec.Tier > BaseTier
}

// HasOnlyCopies says that a record here is the only one left to act on.
func (spec Spec) HasOnlyCopies() bool {
	return spec.Role == RoleRetries || spec.Role == RoleDeadLetters
}

// MustLast says that to lose a record here is to lose a message, or to send one twice.
func (spec Spec) MustLast() bool { return spec.HasOnlyCopies() || spec.Role == RoleRemovals }

func (p *Provisioner) partitions(spec Spec, existing ExistingRoute) int {
	ofSource := cmp.Or(len(existing.Partitions[existing.Source]), p.config.Partitions, defaultPartitions)
	switch spec.Role {
	case RoleSource:
		return ofSource
	case RoleRetries:
		return cmp.Or(p.config.RetryPartitions, min(ofSource, defaultRetryPartitions))
	default:
		return 1
	}
}

func (p *Provisioner) detail(spec Spec, existing ExistingRoute) *sarama.TopicDetail {
	replicas := cmp.Or(p.config.ReplicationFactor, existing.WantedReplicas())

	entries := map[string]*string{}
	if spec.Role == RoleRemovals {
		entries[CleanupSetting] = new("compact")
	}
	if spec.Retention != 0 {
		entries[CleanupSetting] = new("delete")
		entries[RetentionSetting] = new(strconv.FormatInt(spec.Retention.Milliseconds(), 10))
		// A cluster-wide cap on size would drop records before their time.
		entries[RetentionBytesSetting] = new("-1")
		entries[SizeLimitSetting] = new(strconv.Itoa(WithHeadroom(existing.SourceSettings.SizeLimit())))
	}
	// These two are set only against a default that may be unsafe, since a
	// managed cluster that has fixed them may refuse a topic that names them.
	if spec.MustLast() && existing.SourceSettings.mayInherit(UncleanSetting, "true") {
		entries[UncleanSetting] = new("false")
	}
	if spec.MustLast() && replicas >= 3 && existing.SourceSettings.mayInherit(InSyncSetting, "1") {
		entries[InSyncSetting] = new(strconv.Itoa(Majority(replicas)))
	}
	return &sarama.TopicDetail{
		NumPartitions:     int32(min(p.partitions(spec, existing), math.MaxInt32)),
		ReplicationFactor: int16(min(replicas, math.MaxInt16)),
		ConfigEntries:     entries,
	}
}

// WithHeadroom returns the size limit of a topic that takes copies of the source's records.
func WithHeadroom(sourceLimit int) int { return min(sourceLimit, math.MaxInt32-Headroom) + Headroom }

// Majority is the min.insync.replicas for so many replicas.
func Majority(replicas int) int { return replicas/2 + 1 }
