package topology

import (
	"fmt"
	"math"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/conn"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/wire"
)

// sourceDeliveryLimit is the safety net for a message that is delivered again
// and again without ever being settled or having its count reset.
const sourceDeliveryLimit = 100

// anyVersion is the major version whose arguments are right for later ones too.
const anyVersion = 3

// Spec is one exchange or queue that should exist.
type Spec struct {
	Name string
	// ExchangeKind is empty for a queue.
	ExchangeKind string
	Args         amqp.Table
	// BoundTo is empty for a queue that only the default exchange leads to.
	BoundTo []wire.Address
	// Optional specs are created with the rest, but a consumer can do without them.
	Optional bool
}

// Kind is "exchange", "stream" or "queue".
func (s Spec) Kind() string {
	switch {
	case s.ExchangeKind != "":
		return "exchange"
	case s.Args[amqp.QueueTypeArg] == amqp.QueueTypeStream:
		return "stream"
	default:
		return "queue"
	}
}

func (s Spec) String() string { return fmt.Sprintf("%s %q", s.Kind(), s.Name) }

// RouteSpecs lists all that a route needs, with its own queue last.
func (n *Names) RouteSpecs(route driver.Route, majorVersion int) []Spec {
	specs := deadLetterSpecs(route.DeadLetterQueue, majorVersion)
	specs = append(append(specs, receiptSpecs(route.ReceiptQueue)...), SuspectSpec(route.SuspectQueue, majorVersion))
	specs = append(specs, Spec{Name: ReturnExchange(route), ExchangeKind: amqp.ExchangeFanout})
	for _, tier := range TiersFor(route) {
		specs = append(specs, WaitSpec(route, tier))
	}

	source := Spec{Name: route.Queue, Args: forwardingTo(route.DeadLetterQueue), BoundTo: []wire.Address{{Exchange: ReturnExchange(route)}}}
	source.Args["x-delivery-limit"] = int64(sourceDeliveryLimit)
	switch {
	case route.ReadsDeadLetters && route.Queue == route.Topic:
		own := deadLetterSpecs(route.Queue, majorVersion)
		own[1].BoundTo = append(own[1].BoundTo, source.BoundTo...)
		return append(specs, own...)
	case route.ReadsDeadLetters:
		source.BoundTo = append(source.BoundTo, wire.Address{Exchange: route.Topic})
		specs = append(specs, Spec{Name: route.Topic, ExchangeKind: amqp.ExchangeFanout})
	case n.AddressOf(route.Topic).Exchange != "":
		source.BoundTo = append(source.BoundTo, n.AddressOf(route.Topic))
		specs = append(specs, n.TopicSpecs(route.Topic, majorVersion)...)
	}
	return append(specs, source)
}

// WaitSpec is the wait queue of one tier.
func WaitSpec(route driver.Route, tier time.Duration) Spec {
	args := forwardingTo(ReturnExchange(route))
	args[amqp.QueueMessageTTLArg] = tier.Milliseconds()
	return Spec{Name: route.RetryQueue(tier), Args: args, Optional: tier != RequiredTier}
}

// ReturnExchange leads from the wait queues to the consumer's queue. Their
// arguments cannot change, so they must not name a queue, which the config can.
func ReturnExchange(route driver.Route) string { return route.Base + "-retry" }

// TopicSpecs lists what a publisher needs.
func (n *Names) TopicSpecs(topic string, majorVersion int) []Spec {
	switch to := n.AddressOf(topic); {
	case n.roles[topic] == RoleDeadLetters:
		return deadLetterSpecs(topic, majorVersion)
	case to.Exchange == "":
		// It has no dead-letter exchange, so a delivery limit would drop messages.
		return []Spec{{Name: to.Key, Args: UnlimitedArgs(majorVersion)}}
	default:
		return []Spec{{Name: to.Exchange, ExchangeKind: n.exchangeKind()}}
	}
}

func deadLetterSpecs(name string, majorVersion int) []Spec {
	return []Spec{
		{Name: name, ExchangeKind: amqp.ExchangeFanout, Optional: true},
		{Name: name, Args: UnlimitedArgs(majorVersion), BoundTo: []wire.Address{{Exchange: name}}},
	}
}

// A receipt matters only to a redrive that is waiting for it.
const (
	ReceiptTTL  = time.Hour
	maxReceipts = 10_000
)

func receiptSpecs(name string) []Spec {
	args := amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeQuorum, amqp.QueueMessageTTLArg: ReceiptTTL.Milliseconds(), amqp.QueueMaxLenArg: int64(maxReceipts)}
	return []Spec{
		{Name: name, ExchangeKind: amqp.ExchangeFanout, Optional: true},
		{Name: name, Args: args, BoundTo: []wire.Address{{Exchange: name}}, Optional: true},
	}
}

// SuspectSpec is the queue of a consumer's crash log.
func SuspectSpec(name string, majorVersion int) Spec {
	args := UnlimitedArgs(majorVersion)
	args[amqp.QueueMessageTTLArg] = driver.SuspectRetention.Milliseconds()
	return Spec{Name: name, Args: args}
}

// ControlQueue is the stream that has the control notes of every consumer in a virtual host.
const ControlQueue = "mulligan-control"

// ControlSpecs lists what the control notes need, which is nothing where the broker cannot keep them.
// The stream keeps a note for longer than [driver.NoteLifetime], and drops only whole segments.
func ControlSpecs(endpoint *conn.Endpoint) []Spec {
	if !endpoint.HasStreams() {
		return nil
	}
	return []Spec{{Name: ControlQueue, Optional: true, Args: amqp.Table{
		amqp.QueueTypeArg: amqp.QueueTypeStream, amqp.StreamMaxAgeArg: "31D", amqp.StreamMaxSegmentSizeBytesArg: int64(1 << 20),
	}}}
}

// forwardingTo describes a queue that keeps a message which it gives up until
// the exchange's queue has confirmed it. Without reject-publish, RabbitMQ
// quietly falls back to at most once.
func forwardingTo(exchange string) amqp.Table {
	return amqp.Table{
		amqp.QueueTypeArg:        amqp.QueueTypeQuorum,
		amqp.QueueOverflowArg:    amqp.QueueOverflowRejectPublish,
		"x-dead-letter-exchange": exchange,
		"x-dead-letter-strategy": "at-least-once",
	}
}

// UnlimitedArgs describes a queue that drops no message, however often it is looked at.
func UnlimitedArgs(majorVersion int) amqp.Table {
	limit := int64(-1)
	if majorVersion < 4 {
		// 3.x takes -1 literally, and no limit at all would become 20 on an upgrade.
		limit = math.MaxInt32
	}
	return amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeQuorum, "x-delivery-limit": limit}
}

// HasQueue is not misled by an exchange of the same name.
func HasQueue(specs []Spec, name string) bool {
	return slices.ContainsFunc(specs, func(s Spec) bool { return s.ExchangeKind == "" && s.Name == name })
}

// Describe gives each spec by kind and name.
func Describe(specs []Spec) []string {
	described := make([]string, len(specs))
	for i, s := range specs {
		described[i] = s.String()
	}
	return described
}
