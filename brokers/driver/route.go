package driver

import (
	"fmt"
	"regexp"
	"time"

	"github.com/mulligan/mulligan/retry"
)

// Ordering says which messages of a consumer may overtake one another.
type Ordering string

// The orderings. Package brokers describes them.
const (
	OrderNone   Ordering = "none"
	OrderKey    Ordering = "key"
	OrderStrict Ordering = "strict"
)

// Start says where in a topic a consumer begins that has never read it.
type Start string

// The starts. Package brokers describes them.
const (
	StartOldest Start = "oldest"
	StartNewest Start = "newest"
)

// Route is one consumer's way through a broker.
type Route struct {
	Consumer string
	// Topic is as the config spells it, and stays so. On AWS a queue's URL, here and
	// in the other names, has become its ARN.
	Topic string
	// Base is as a rule TOPIC-CONSUMER, from which the names of retry queues are made.
	Base string
	// Queue is the queue or group to read. It is empty where the config leaves
	// it out, until [Broker.Resolve] fills it in, as a rule with Base.
	Queue string
	// QueueIsGroup is set by [Broker.Resolve] where consumers of different topics
	// may have the same Queue.
	QueueIsGroup    bool
	DeadLetterQueue string
	// OthersDeadLetters are the names that the dead-letter queues of the topic's other
	// consumers have by default, with * for a service or a consumer. The first is TOPIC-*-dlq.
	OthersDeadLetters []string
	// RedriveQueue is the queue, or Kafka topic, through which a redrive reaches this
	// consumer and no other. Left empty by [Broker.Resolve], it is Queue.
	RedriveQueue string
	// ReceiptQueue carries the consumer's receipts to a redrive. It is
	// provisioned with the rest, but a consumer can do without it.
	ReceiptQueue string
	// SuspectQueue has the crash log. The subscription uses it through [Operator].
	// It needs no order, and keeps an entry for
	// [SuspectRetention].
	SuspectQueue string
	// ReadsDeadLetters is set when Topic is the dead-letter queue of another
	// consumer, which is then prepared first. Queue, unless the config says
	// otherwise, is that same queue, and nothing need lead to it.
	ReadsDeadLetters bool

	Policy retry.Policy
	// Profiles are the other policies that a handler may choose, and Ruled names those
	// of them that the consumer's rules do choose.
	Profiles    map[string]retry.Policy
	Ruled       []string
	Ordering    Ordering
	Start       Start
	Concurrency int
	// Paused is how a [Pausable] stream starts.
	Paused bool
	// MostPrefetched, unless it is 0, is the first limit of a [Prefetcher].
	MostPrefetched int
	// Timeout bounds one handler call, or is 0. A driver does not enforce it, and
	// has it for [Inspector.Examine].
	Timeout time.Duration
	// Lease is how long a dead process keeps its messages. [Broker.Resolve] sees 0 if
	// the config has none, and may set a default other than 30 seconds.
	Lease time.Duration
	// MaxPause is 0 unless the consumer pauses for outages. A message may then be
	// held that long, and be retried far more often than the policy says.
	MaxPause time.Duration
}

// Policies returns the route's own, and then those that its rules choose.
func (r Route) Policies() []retry.Policy {
	policies := []retry.Policy{r.Policy}
	for _, name := range r.Ruled {
		policies = append(policies, r.Profiles[name])
	}
	return policies
}

// LongestOutageWait is the most that a route with a MaxPause has a message wait, whatever its policy.
const LongestOutageWait = 5 * time.Minute

// SuspectRetention is how long an entry stays in a [Route.SuspectQueue].
const SuspectRetention = 24 * time.Hour

// RetryQueue names the topic or queue for one of the driver's fixed
// delays, such as "orders-billing-retry-90s".
func (r Route) RetryQueue(delay time.Duration) string {
	unit, suffix := time.Millisecond, "ms"
	switch {
	case delay%time.Hour == 0:
		unit, suffix = time.Hour, "h"
	case delay%time.Minute == 0:
		unit, suffix = time.Minute, "m"
	case delay%time.Second == 0:
		unit, suffix = time.Second, "s"
	}
	return fmt.Sprintf("%s-retry-%d%s", r.Base, delay/unit, suffix)
}

var retryQueueName = regexp.MustCompile(`.-retry-\d+(ms|s|m|h)$`)

// IsRetryQueue reports whether [Route.RetryQueue] could have returned name.
func IsRetryQueue(name string) bool { return retryQueueName.MatchString(name) }
