// Package brokertest is the conformance suite: it holds a driver to Mulligan's
// guarantees, through the public API alone and against the broker itself.
// A new driver needs one test that calls [Run].
//
// It knows no broker's protocol. What it cannot do through a client, it asks
// of the [Fixture].
//
// Each file named check_*.go has one group of checks, and run.go lists the groups.
// The other files are what the checks work with, starting from scenario.go.
package brokertest

import (
	"testing"
	"time"

	"github.com/mulligan/mulligan/brokers"
)

// Target is one way of using one kind of broker.
type Target struct {
	// Setup is called once by each test, and the tests run in parallel. They
	// share the broker, and keep apart by unique names.
	Setup func(t *testing.T) Fixture

	// Prefix starts the name of every topic and queue. It has at most 24 lower-case
	// letters, digits and hyphens, and is "bt-" by default.
	Prefix string
	// MaxPayload is the size of a text payload that the broker just takes, with
	// a Watermill UUID and no other header. 64 KiB more it must refuse.
	MaxPayload int
	// Window is more messages than a subscription with the default concurrency can
	// hold unsettled. The default is 5,000, which is slow to publish on some brokers.
	Window int

	// The rest are the stated exceptions to the guarantees.

	// Volatile means that the broker lives and dies with the process.
	Volatile bool
	// OneConsumer means that a topic is a queue, and a second consumer is refused.
	OneConsumer bool
	// Unordered means that the broker does not keep the order of publishing.
	Unordered bool
	// Partitioned is for a broker that gives each process its own share of the messages, however fast it is.
	Partitioned bool
	// HidesRetries is for a broker that can neither show nor hasten a waiting retry.
	HidesRetries bool
	// AlwaysStrict means that a failed message holds back the rest of its key.
	AlwaysStrict bool
	// RefusesStrict means that the broker cannot keep strict order.
	RefusesStrict bool
	// CountsReceives means that an attempt is a receive: a stop or a crash spends
	// one, and the history holds the last error only.
	CountsReceives bool
	// SuppliesUUID means that a message with no UUID is given the broker's id for one.
	SuppliesUUID bool
	// DelayStep is what the broker rounds a delay up to a multiple of.
	DelayStep time.Duration
	// ReceiveLag is how long the broker may keep a message that is due from a
	// consumer that is asking for it. A retry may be that much later.
	ReceiveLag time.Duration
	// CountLag is how old the broker's counts may be.
	CountLag time.Duration
	// Duplicates means that the broker may give a message to a second process while the
	// first has it, or once that one has acknowledged it. Within a process, each is still handled once.
	Duplicates bool
}

// Fixture is one test's access to the broker.
type Fixture struct {
	// Driver is used by every client that the test opens.
	Driver brokers.Driver
	// Broker leaves Provision to the suite.
	Broker brokers.BrokerConfig

	// The functions are nil only where the target is Volatile. They are given
	// names as a config spells them.

	// PublishBare sends a text payload with the broker's own client, with no
	// header at all, to a topic that has been provisioned.
	PublishBare func(topic, payload string)
	// CreateQueue creates a queue, or Kafka topic, as another tool would: with the
	// broker's own client and its defaults.
	CreateQueue func(name string)
	// DeleteQueue deletes a dead-letter queue, and returns once it is gone.
	DeleteQueue func(name string)
	// SetReachable(false) drops the driver's connections and refuses new ones,
	// until SetReachable(true). The functions above are not affected.
	SetReachable func(reachable bool)

	// DropCopies may be nil. It is for a broker that is made to duplicate: it removes the
	// copies that acknowledged messages have left behind, unless they have been delivered.
	// It is called when a service stops or dies, or a scan ends, so that what the next one finds is known.
	DropCopies func()
}
