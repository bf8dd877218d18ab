package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mulligan/mulligan/brokers"
)

func TestTotalsCountEachThingOnce(t *testing.T) {
	on := func(service, url string, resources ...brokers.Resource) (needs []need) {
		cfg := brokers.Config{Brokers: map[string]brokers.BrokerConfig{"main": {URL: url}}}
		for _, r := range resources {
			needs = append(needs, need{service, keyOfBroker(cfg, "main"), r})
		}
		return needs
	}
	topic := func(name, partitions string, source bool) brokers.Resource {
		return brokers.Resource{Kind: "topic", Name: name, Source: source, Settings: map[string]string{"partitions": partitions}}
	}
	thing := func(kind, name string) brokers.Resource { return brokers.Resource{Kind: kind, Name: name} }
	orders, control := topic("orders", "12", true), thing("stream", "mulligan-control")
	for want, needs := range map[string][]need{
		"2 topics, 5 partitions, beside 1 source topic of 12 partitions": on("", "kafka://k", orders, topic("a", "2", false), orders, topic("b", "3", false)),
		"1 topic, 1 partition":            on("", "kafka://k", topic("dlq", "1", true), topic("dlq", "1", false), topic("dlq", "1", true)),
		"2 topics, at least 2 partitions": on("", "kafka://k", topic("a", "2", false), topic("b", "-1", false)),
		"1 topic, 2 access policies":      on("", "sns://r", thing("access policy", "a"), thing("access policy", "b"), thing("topic", "a")),
		"2 queues, 1 stream, 1 exchange": append(
			on("billing", "amqp://billing:secret@r/shop", thing("exchange", "a"), thing("queue", "a"), control),
			on("audit", "amqp://audit:other@r/shop", thing("queue", "b"), control)...),
	} {
		assert.Equal(t, []string{"Total on main: " + want + "."}, totalLines(needs, false))
	}

	apart := append(on("billing", "amqp://r/shop", control), on("audit", "amqp://r/books", control)...)
	assert.Equal(t, []string{"Total on main of billing: 1 stream.", "Total on main of audit: 1 stream."}, totalLines(apart, false))
	assert.Equal(t, []string{"Total on main, without what failed: 1 stream."}, totalLines(apart[:1], true))
}
