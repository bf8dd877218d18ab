package brokers

import (
	"cmp"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/internal/attempt"
)

// Config names a service's brokers and consumers. Read it with [LoadConfig] or
// fill it in: a field that is left at its zero value takes its default. A file's
// extends and defaults are applied as it is read, and have no fields here.
type Config struct {
	// Service labels the archive, metrics, alerts and console, and is {service} in Naming.
	Service string
	Brokers map[string]BrokerConfig
	Naming  NamingConfig
	// Retry applies to every consumer, and is what every profile starts from.
	Retry RetryConfig
	// Profiles are policies by name, for a consumer, a rule or retry.Using to choose.
	Profiles  map[string]RetryConfig
	Consumers map[string]ConsumerConfig
	// The rest is for the command line and the console. A service ignores it.
	Archive  ArchiveConfig
	Alerts   AlertsConfig
	Payloads PayloadsConfig
	// Access, unless it is nil, closes the console to all but the groups that it names.
	Access *AccessConfig

	file *configFile
}

// BrokerConfig describes one broker. Settings for another kind of broker are
// ignored, so that URL is the only field that has to change between them.
type BrokerConfig struct {
	// URL chooses the driver by its scheme.
	URL string
	// TLS, if set, secures the connections to Kafka or RabbitMQ.
	TLS *TLSConfig
	// Username and Password log in to Kafka or RabbitMQ. Unlike those in a URL,
	// they need no escaping.
	Username, Password string
	// SASL is Kafka's mechanism: "plain", the default beside a Username,
	// "scram-sha-256", "scram-sha-512", "oauthbearer" with kafka.WithTokenProvider,
	// or "aws-msk-iam" with an option of package mskiam.
	SASL string
	// ManagementURL is RabbitMQ's management API, which is asked for what AMQP
	// cannot tell: policies, and the messages in consumers' hands.
	ManagementURL string
	// RoleARN is an IAM role that SQS and SNS are used as. It is assumed with the
	// credentials that the AWS SDK finds, and plain names are then its account's.
	RoleARN string
	// Provision creates missing topics and queues. Without it they are only
	// checked, and what is missing is named.
	Provision bool
	// Exchange makes each topic on RabbitMQ a routing key on this topic
	// exchange or, if it is empty, the name of a queue. Nil gives each topic a
	// fanout exchange.
	Exchange *string
	// Partitions is for the source topics that are created on Kafka. The default is 4.
	Partitions int
	// RetryPartitions is for the retry topics that are created on Kafka. The default
	// is 4, or the source's number if that is less.
	RetryPartitions int
	// ReplicationFactor is for the topics that are created on Kafka. The
	// default is 3, or the number of nodes if that is less.
	ReplicationFactor int
	// DeadLetterRetention is how long the dead-letter topics that are created on
	// Kafka keep a letter, resolved or not. The default is no limit.
	DeadLetterRetention time.Duration
}

// ConsumerConfig describes one consumer: a named reader of one topic, with
// retries and dead letters of its own.
type ConsumerConfig struct {
	// Topic, like Queue and DeadLetterQueue, may on AWS be an ARN or a queue's URL.
	// What is named so is never created, and TOPIC below is then its last part.
	Topic string
	// Broker may be left out where there is only one, beside DrainFrom.
	Broker string
	// DrainFrom names the broker that the consumer has moved from. The handler also gets
	// the backlog and the retries that are there, and their dead letters are the consumer's too.
	DrainFrom string
	// Queue is the queue to read or, on Kafka, the consumer group. The default
	// is TOPIC-CONSUMER, or the topic itself where a topic is a queue.
	Queue string
	// DeadLetterQueue defaults to TOPIC-CONSUMER-dlq.
	DeadLetterQueue string
	// BaseName, if it is set, takes the place of TOPIC-CONSUMER, and of [Config.Naming], in all the consumer's names.
	BaseName string
	// Recover, unless it is nil, has mulligan serve redrive the exhausted letters whose cause is over.
	Recover *RecoverConfig
	// Concurrency is how many messages are handled at once. The default is 16.
	Concurrency int
	// Ordering defaults to [OrderKey].
	Ordering Ordering
	// Start is where a new consumer group begins on Kafka. The default is [StartOldest].
	Start Start
	// Timeout bounds one handler call. The default is five minutes, and [NoTimeout] is none.
	Timeout time.Duration
	// Lease is how long a dead process keeps its messages: the visibility timeout
	// on SQS, 30 seconds by default, and the session timeout on Kafka, 10 by default.
	Lease time.Duration
	// Retry overrides [Config.Retry] field by field.
	Retry RetryConfig
	// Rules choose what follows an error that has no mark. The first that matches stands.
	Rules []RuleConfig
	// RateLimit bounds the handler's calls in each process. The default is no limit.
	RateLimit Rate
	// ExpiresAfter is how long after its publishing a message may get a call. It then
	// becomes a dead letter with the reason expired. The default is for ever.
	ExpiresAfter time.Duration
	// Outage, if set, makes the consumer pause during a downstream outage,
	// where its policy alone would dead-letter healthy messages.
	Outage *OutageConfig
}

// NoTimeout is the [ConsumerConfig.Timeout] that lets a handler call run for ever.
const NoTimeout = attempt.NoTimeout

// Start says where in its topic a Kafka consumer group begins that has no offsets.
// On other brokers a consumer gets what is sent once its queue exists.
type Start = driver.Start

// The starts.
const (
	// StartOldest handles all that the topic holds.
	StartOldest = driver.StartOldest
	// StartNewest handles only what is published once the group has first joined.
	StartNewest = driver.StartNewest
)

// OutageConfig bounds the patience of a consumer that pauses for outages.
type OutageConfig struct {
	// MaxPause is how long failures can be put down to an outage. After it, the
	// retry policy applies as usual. The default is one hour.
	MaxPause time.Duration
}

// Ordering says which messages of a consumer may overtake one another.
// Messages with no key have no order.
type Ordering = driver.Ordering

// The orderings.
const (
	// OrderNone handles messages in any order.
	OrderNone = driver.OrderNone
	// OrderKey starts the messages of one key in order and never overlaps them,
	// within one subscription. One that fails steps aside.
	OrderKey = driver.OrderKey
	// OrderStrict holds back the later messages of a key until the one that
	// failed has succeeded or been dead-lettered.
	OrderStrict = driver.OrderStrict
)

// RecoverConfig is the schedule of a [deadletter.Recovery].
type RecoverConfig struct {
	// Every defaults to 15 minutes.
	Every time.Duration
	// MaxRounds is how often a letter may have been redriven, and still be sent. The default is 3.
	MaxRounds int
}

// Interval is Every, or its default.
func (c RecoverConfig) Interval() time.Duration { return cmp.Or(c.Every, 15*time.Minute) }

// Rounds is MaxRounds, or its default.
func (c RecoverConfig) Rounds() int { return cmp.Or(c.MaxRounds, 3) }
