// Package topology owns a route's exchanges and queues: their names, the specs of
// what should exist, what does exist, and provisioning. It sends and receives no message.
package topology

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/wire"
)

const reservedPrefix = "amq."

var builtInExchanges = []string{"amq.direct", "amq.fanout", "amq.topic", "amq.headers", "amq.match"}

// Names knows what a topic is on one broker. It does not change after Resolve.
type Names struct {
	exchange *string
	// readers has the route of each topic that is a queue.
	readers map[string]driver.Route
	roles   map[string]Role
}

// Role is what a queue is to the routes.
type Role int

// The roles. A foreign queue belongs to no route.
const (
	RoleForeign Role = iota
	roleSource
	RoleDeadLetters
	RoleReceipts
	RoleSuspects
)

// NewNames takes the broker's exchange setting, which is nil for an exchange for each topic.
func NewNames(exchange *string) (*Names, error) {
	if exchange != nil && !slices.Contains(builtInExchanges, *exchange) {
		if problem := NameProblem(*exchange); problem != "" {
			return nil, &driver.ConfigError{Key: "exchange", Problem: problem}
		}
	}
	return &Names{exchange: exchange, readers: map[string]driver.Route{}, roles: map[string]Role{}}, nil
}

// Resolve is [driver.Broker.Resolve].
func (n *Names) Resolve(routes []driver.Route) error {
	waitQueues := map[string]bool{}
	for _, route := range routes {
		n.roles[route.DeadLetterQueue], n.roles[route.ReceiptQueue], n.roles[route.SuspectQueue] = RoleDeadLetters, RoleReceipts, RoleSuspects
		for _, tier := range AllTiers {
			waitQueues[route.RetryQueue(tier)] = true
		}
	}
	for i := range routes {
		route := &routes[i]
		if n.exchange != nil && *n.exchange == "" && !route.ReadsDeadLetters {
			if other, taken := n.readers[route.Topic]; taken {
				return &driver.ConfigError{Consumer: route.Consumer, Key: "topic", Problem: fmt.Sprintf(
					`with exchange: "" a topic is one queue, and consumer %s already reads %q: remove the exchange setting to give each consumer a queue`,
					other.Consumer, route.Topic)}
			}
			route.Queue = cmp.Or(route.Queue, route.Topic)
			n.readers[route.Topic] = *route
		}
		route.Queue = cmp.Or(route.Queue, route.Base)
		n.roles[route.Queue] = cmp.Or(n.roles[route.Queue], roleSource)
		if err := checkRoute(*route, waitQueues); err != nil {
			return err
		}
	}
	return nil
}

func checkRoute(route driver.Route, waitQueues map[string]bool) error {
	refuse := func(key, problem string) error {
		return &driver.ConfigError{Consumer: route.Consumer, Key: key, Problem: problem}
	}
	if route.Ordering == driver.OrderStrict {
		return refuse("ordering", "strict is not available on RabbitMQ, which takes back a message that is held for long: use key, or Kafka, or an SQS FIFO queue")
	}
	// Every tier is checked, so that editing the policy cannot spoil a name.
	for _, tier := range AllTiers {
		if problem := NameProblem(route.RetryQueue(tier)); problem != "" {
			return refuse("topic", "the wait queues are named after the topic and the consumer, and "+problem)
		}
	}
	for _, setting := range []struct{ key, name string }{{"queue", route.Queue}, {"dead_letter_queue", route.DeadLetterQueue}} {
		if problem := NameProblem(setting.name); problem != "" {
			return refuse(setting.key, problem)
		}
		if waitQueues[setting.name] {
			return refuse(setting.key, fmt.Sprintf("%q is the name of a wait queue: choose another", setting.name))
		}
	}
	return nil
}

// NameProblem says why RabbitMQ would refuse a name, or is empty.
func NameProblem(name string) string {
	switch {
	case len(name) > wire.MaxShortString:
		return fmt.Sprintf("%.40q… has %d bytes, over RabbitMQ's limit of %d: choose a shorter name", name, len(name), wire.MaxShortString)
	case strings.HasPrefix(name, reservedPrefix):
		return fmt.Sprintf("%q starts with %q, which RabbitMQ keeps for itself: choose another name", name, reservedPrefix)
	}
	return ""
}

// AddressOf returns where a topic's messages are published.
func (n *Names) AddressOf(topic string) wire.Address {
	switch {
	case n.roles[topic] == RoleDeadLetters:
		return wire.QueueAddress(topic)
	case n.exchange == nil:
		return wire.Address{Exchange: topic}
	case *n.exchange == "":
		return wire.QueueAddress(cmp.Or(n.readers[topic].Queue, topic))
	default:
		return wire.Address{Exchange: *n.exchange, Key: topic}
	}
}

// exchangeKind is the type of the exchanges that topics are published to.
func (n *Names) exchangeKind() string {
	if n.exchange == nil {
		return amqp.ExchangeFanout
	}
	return amqp.ExchangeTopic
}

// RoleOf says what the routes use a queue for.
func (n *Names) RoleOf(queue string) Role { return n.roles[queue] }

// Locate turns any form of the contract's address into RabbitMQ's.
func (n *Names) Locate(to driver.Address) wire.Address {
	switch {
	case to.Queue != "":
		return wire.QueueAddress(to.Queue)
	case to.Topic != "":
		return n.AddressOf(to.Topic)
	default:
		return wire.Address{Exchange: to.Exchange, Key: to.RoutingKey}
	}
}
