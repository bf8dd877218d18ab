// Package driver is the contract between the shared subscriber and a broker.
// Only the author of a driver needs it; package brokertest holds a driver to it.
//
// A driver stores and fetches messages, makes a retry wait on its broker, keeps
// its deliveries from other processes, and provisions and scans its queues. It
// does not count attempts, choose delays, run handlers, order keys, or repeat a
// call except through a failover: package brokers does that, once, for every driver.
package driver

import (
	"context"
	"crypto/tls"
	"log/slog"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
)

// Driver opens brokers of one kind.
type Driver interface {
	// Schemes lists the URL schemes that the driver serves, in lower case.
	Schemes() []string
	// Open checks the settings and does no I/O: the broker connects when it is
	// first used. A fault in the settings is a [*ConfigError].
	Open(Settings) (Broker, error)
}

// Settings describe one broker. A driver ignores those that are meant for
// another kind, so that the URL is the only line that differs between them.
type Settings struct {
	// URL may hold a password, which no error or log line may repeat. The
	// errors of net/url quote their input.
	URL string
	// TLS is nil where the config has no TLS settings. A driver that takes them
	// must never connect in the clear when they are there.
	TLS *tls.Config
	// TLSSource is equal for two TLS that were made from the same settings and files. Where
	// it is empty, [Share] takes a TLS to be like no other.
	TLSSource string
	// Username and Password are for Kafka and RabbitMQ.
	Username, Password string
	// SASL is Kafka's mechanism, as the config spells it.
	SASL string
	// ManagementURL is RabbitMQ's HTTP API, and may hold a password.
	ManagementURL string
	// RoleARN is the IAM role to assume on AWS, or is empty.
	RoleARN string
	// Provision allows the driver to create what is missing.
	Provision bool
	// Exchange is RabbitMQ's; nil means a fanout exchange for each topic.
	Exchange *string
	// Partitions, RetryPartitions and ReplicationFactor are Kafka's; 0 means the default.
	Partitions, RetryPartitions, ReplicationFactor int
	// DeadLetterRetention is Kafka's; 0 means no limit.
	DeadLetterRetention time.Duration
	// Logger is never nil in settings that come from package brokers.
	Logger *slog.Logger
	// Pool is for [Share], and is nil for a broker that shares no connections.
	Pool *Pool
}

// Broker is an open broker. Its methods may run at once, connect again by
// themselves when the connection has been lost, and return when ctx ends.
// It may also be an [Inspector], a [Templater], an [Identifier], a [Locator], a [Trimmer],
// an [Eraser], a [RemnantFinder] and [Degradable].
type Broker interface {
	Operator

	// Resolve turns the names in routes, which are all the consumers of this
	// broker, into the ones that the broker will use, in place. It is called
	// once, before any other method, and does no I/O. A name or an ordering that
	// the broker cannot serve is a [*ConfigError].
	Resolve(routes []Route) error
	// Ping reports whether the broker answers and accepts writes.
	Ping(ctx context.Context) error
	// PrepareTopic creates the topic if it is missing. It is called only where
	// [Settings.Provision] is set, and after Prepare for the topic's consumers.
	PrepareTopic(ctx context.Context, topic string) error
	// Prepare makes sure that all that the route needs exists, its topic
	// included: it creates what is missing where [Settings.Provision] is set,
	// and otherwise returns an error from [Missing]. It replaces no setting of what
	// exists, and is safe beside another process that does the same.
	Prepare(ctx context.Context, route Route) error
	// Publish returns nil only when the broker has stored every message, in
	// order. The key, if any, is in the metadata under deadletter.KeyHeader.
	// It must not modify the messages.
	Publish(ctx context.Context, topic string, msgs []*message.Message) error
	// Consume starts to read a prepared route. ctx bounds the start alone: the
	// stream lasts until it is closed.
	Consume(ctx context.Context, route Route) (Stream, error)
	// Close is called once, after every stream has been closed, and waits for
	// all of the driver's goroutines, but for those of connections that another broker shares.
	Close() error
}

// Locator is a [Broker] on which a queue has an address beside its name.
type Locator interface {
	// Locate returns the address that means queue, a name or an address, to every
	// caller. The queue need not exist.
	Locate(ctx context.Context, queue string) (string, error)
}

// Degradable is a [Broker] that can be slow to deliver while it does all that it is asked.
type Degradable interface {
	// Degraded says why messages may be late now, for the health check but not for
	// readiness. It does no I/O.
	Degraded() error
}
