package sqs_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/sqs"
)

func route(topic, consumer string) driver.Route {
	base := topic + "-" + consumer
	return driver.Route{Consumer: consumer, Topic: topic, Base: base, DeadLetterQueue: base + "-dlq", ReceiptQueue: base + "-receipts", SuspectQueue: base + "-suspects"}
}

func resolve(t *testing.T, url string, routes []driver.Route) error {
	broker, err := sqs.Driver().Open(driver.Settings{URL: url, Logger: slog.Default()})
	require.NoError(t, err)
	defer broker.Close()
	return broker.Resolve(routes)
}

func TestNamesFollowAWSsRules(t *testing.T) {
	for url, want := range map[string][]string{
		"sqs://eu-west-1":           {"orders-v1", "orders-v1-billing-dlq"},
		"sns://eu-west-1":           {"orders-v1-billing", "orders-v1-billing-dlq"},
		"sns://eu-west-1?fifo=true": {"orders-v1-billing.fifo", "orders-v1-billing-dlq.fifo"},
	} {
		routes := []driver.Route{route("orders.v1", "billing")}
		require.NoError(t, resolve(t, url, routes))
		assert.Equal(t, want, []string{routes[0].Queue, routes[0].DeadLetterQueue})
	}
}

func TestReceiptAndSuspectQueueNamesAreStandardAndFit(t *testing.T) {
	long := strings.Repeat("o", 75)
	routes := []driver.Route{route("orders.v1", "billing"), route(long, "billing"), route(long, "email")}
	for i := range routes {
		routes[i].Queue, routes[i].DeadLetterQueue = fmt.Sprint("queue", i), fmt.Sprint("dlq", i)
	}
	require.NoError(t, resolve(t, "sns://eu-west-1?fifo=true", routes))
	assert.Equal(t, "orders-v1-billing-receipts", routes[0].ReceiptQueue)
	assert.Regexp(t, `^o{62}-[0-9a-f]{8}-suspects$`, routes[1].SuspectQueue)
	assert.NotEqual(t, routes[1].SuspectQueue, routes[2].SuspectQueue)
}

func TestALongConsumersQueuesHaveShortenedNamesThatNeverChange(t *testing.T) {
	long := strings.Repeat("h", 120)
	for url, want := range map[string][]string{
		"sqs://eu-west-1":           {"orders", "orders-" + long[:60] + "-8780935e-dlq"},
		"sns://eu-west-1":           {"orders-" + long[:64] + "-7e4c0a2c", "orders-" + long[:60] + "-8780935e-dlq"},
		"sns://eu-west-1?fifo=true": {"orders-" + long[:59] + "-5d3290f7.fifo", "orders-" + long[:55] + "-491ec580-dlq.fifo"},
	} {
		routes := []driver.Route{route("orders", long), route("orders-"+long+"-dlq", "audit")}
		routes[1].Queue, routes[1].ReadsDeadLetters = routes[1].Topic, true
		require.NoError(t, resolve(t, url, routes))
		assert.Equal(t, want, []string{routes[0].Queue, routes[0].DeadLetterQueue})
		assert.Equal(t, routes[0].DeadLetterQueue, routes[1].Queue, "what a reader of the dead letters reads")
	}
}

func TestANameThatJustFitsIsKept(t *testing.T) {
	routes := []driver.Route{route("orders", strings.Repeat("h", 69)), route("orders", strings.Repeat("h", 73))}
	require.NoError(t, resolve(t, "sns://eu-west-1", routes))
	assert.Equal(t, routes[0].Base+"-dlq", routes[0].DeadLetterQueue)
	assert.Equal(t, routes[1].Base, routes[1].Queue)
}

func TestRouteThatAWSCannotServeIsRefused(t *testing.T) {
	strict := route("orders", "billing")
	strict.Ordering = driver.OrderStrict
	named := route("orders", "billing")
	named.Queue = strings.Repeat("q", 81)
	for _, c := range []struct {
		scheme    string
		routes    []driver.Route
		key, want string
	}{
		{"sqs", []driver.Route{route("orders.v1", "billing"), route("orders-v1", "email")}, "topic", "use sns://"},
		{"sqs", []driver.Route{route("orders/eu", "billing")}, "topic", "letters, digits"},
		{"sqs", []driver.Route{route(strings.Repeat("o", 70), "billing")}, "dead_letter_queue", "AWS allows 80"},
		{"sns", []driver.Route{named}, "queue", "AWS allows 80"},
		{"sqs", []driver.Route{route("orders.fifo", "billing")}, "dead_letter_queue", "is FIFO"},
		{"sns", []driver.Route{route("orders.fifo", "billing")}, "queue", "is FIFO"},
		{"sqs", []driver.Route{strict}, "ordering", "fifo=true"},
	} {
		var fault *driver.ConfigError
		require.ErrorAs(t, resolve(t, c.scheme+"://eu-west-1", c.routes), &fault)
		assert.Equal(t, c.key, fault.Key)
		assert.Contains(t, fault.Problem, c.want)
	}
}

func TestConfigWithABadOrClashingAddressIsRefused(t *testing.T) {
	t.Parallel()
	const queue, url = "arn:aws:sqs:eu-west-1:111122223333:orders", "https://sqs.eu-west-1.amazonaws.com/111122223333/orders"
	for want, consumers := range map[string]map[string]brokers.ConsumerConfig{
		"a.topic: the ARN or URL has no account":           {"a": {Topic: "arn:aws:sqs:eu-west-1::orders"}},
		"a.queue: this is not a queue's URL":               {"a": {Topic: "orders", Queue: "https://key:" + secret + "@localhost/111122223333/orders"}},
		"is an SNS topic, and a queue is needed here":      {"a": {Topic: "orders", DeadLetterQueue: "arn:aws:sns:eu-west-1:111122223333:dead"}},
		"a.dead_letter_queue: is the consumer's own topic": {"a": {Topic: url, DeadLetterQueue: queue}},
		"b.topic: this topic is one queue":                 {"a": {Topic: url}, "b": {Topic: queue}},
		"dead letters would loop":                          {"a": {Topic: url, DeadLetterQueue: queue + "2"}, "b": {Topic: url + "2", DeadLetterQueue: queue}},
		"only one of queue":                                {"a": {Topic: queue + ".fifo", DeadLetterQueue: queue + "-dlq"}},
	} {
		cfg := templateConfig("sqs://eu-west-1")
		cfg.Consumers = consumers
		_, err := render(cfg)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), secret)
	}
}
