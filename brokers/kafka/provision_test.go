package kafka_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/kafka"
)

func (c *cluster) settings(topic string) map[string]string {
	results, err := c.admin().DescribeConfigs([]*sarama.ConfigResource{{Type: sarama.TopicResource, Name: topic}}, sarama.DescribeConfigsOptions{})
	require.NoError(c.t, err)
	settings := map[string]string{}
	for _, entry := range results[0].Configs {
		settings[entry.Name] = entry.Value
	}
	return settings
}

func TestProvisionAdoptsTheSourceAndGivesItsCompanionsRoom(t *testing.T) {
	a := newApp(t)
	a.createTopic(a.topic, 1, map[string]*string{"max.message.bytes": new("2000000"), "cleanup.policy": new("compact")})
	require.NoError(t, a.withEveryRetryTopic().open().Prepare(t.Context()))

	assert.Equal(t, "compact", a.settings(a.topic)["cleanup.policy"])
	const fortnight = "1209600000"
	for suffix, retention := range map[string]string{"-retry-5s": fortnight, "-retry-1m": fortnight, "-retry-15m": fortnight, "-retry-24h": fortnight, "-dlq": "-1"} {
		assert.Subset(t, a.settings(a.group+suffix), map[string]string{
			"cleanup.policy": "delete", "retention.ms": retention, "max.message.bytes": "2065536",
		}, suffix)
	}
}

func TestPublishingToAMissingTopicNamesIt(t *testing.T) {
	a := newApp(t)
	a.broker.Provision = false
	publisher, err := a.open().Publisher("main")
	require.NoError(t, err)
	assert.ErrorContains(t, publisher.Publish(a.topic, text("order")), `missing on the broker: topic "`+a.topic+`"`)
}

func TestHealthNamesADeletedRetryTopicUntilItIsBack(t *testing.T) {
	a := newApp(t)
	client := a.open()
	subscriber, err := client.Subscriber("billing")
	require.NoError(t, err)
	msgs, err := subscriber.Subscribe(t.Context(), a.topic)
	require.NoError(t, err)
	a.awaitMembers(a.group, 1)

	a.deleteTopic(a.group + "-retry-1m")
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.ErrorContains(c, client.Health(t.Context()), `topic "`+a.group+`-retry-1m"`)
	}, timeLimit, 50*time.Millisecond)

	a.publish(text("order")) // provisions
	receive(t, msgs).Ack()
	require.Eventually(t, func() bool { return client.Health(t.Context()) == nil }, timeLimit, 50*time.Millisecond)
}

func TestALeaseThatTheBrokerRefusesIsExplained(t *testing.T) {
	a := newApp(t)
	a.consumer.Lease = 12 * time.Hour
	client := a.open()
	subscriber, err := client.Subscriber("billing")
	require.NoError(t, err)
	_, err = subscriber.Subscribe(t.Context(), a.topic)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		// A slow refusal comes too late for Subscribe.
		assert.ErrorContains(c, errors.Join(err, client.Health(t.Context())), "group.max.session.timeout.ms")
	}, timeLimit, 50*time.Millisecond)
}

func TestOpenGivesUpOnASilentBrokerAndNamesIt(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.proxy.Stall(true)
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	_, err := brokers.Open(ctx, brokers.Config{Brokers: map[string]brokers.BrokerConfig{"main": {URL: "kafka://" + c.proxy.Addr()}}}, kafka.Driver())
	require.ErrorIs(t, err, context.DeadlineExceeded)
	assert.ErrorContains(t, err, c.proxy.Addr())
}

func TestBadSettingsAreRefusedBeforeConnecting(t *testing.T) {
	for _, test := range []struct{ url, topic, want string }{
		{"kafka://", "orders", "is not a host and port"},
		{"kafka://127.0.0.1:1;127.0.0.1:2", "orders", "is not a host and port"},
		{"kafka://127.0.0.1:1/orders", "orders", "is not a host and port"},
		{"kafka://user:s3cret@127.0.0.1:1", "orders", "takes no user or password"},
		{"kafka://127.0.0.1:1?acks=1", "orders", `unknown parameter "acks"`},
		{"kafka://127.0.0.1:1?partitioner=crc", "orders", `unknown partitioner "crc"`},
		{"kafka://127.0.0.1:1", "new orders", `consumers.billing.topic: the topic name "new orders"`},
	} {
		_, err := brokers.Open(t.Context(), brokers.Config{
			Brokers:   map[string]brokers.BrokerConfig{"main": {URL: test.url}},
			Consumers: map[string]brokers.ConsumerConfig{"billing": {Topic: test.topic}},
		}, kafka.Driver())
		var fault *brokers.ConfigError
		require.ErrorAs(t, err, &fault, test.url)
		assert.ErrorContains(t, err, test.want)
		assert.NotContains(t, err.Error(), "s3cret")
	}
}
