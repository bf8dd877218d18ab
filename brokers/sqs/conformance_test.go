package sqs_test

import (
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/aws/aws-sdk-go-v2/service/sns"
	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/brokertest"
	"github.com/mulligan/mulligan/deadletter"
)

// uuidSize is what the UUID's attribute takes of a message's size.
var uuidSize = len(deadletter.UUIDHeader + "String" + watermill.NewUUID())

func TestConformanceOfQueues(t *testing.T) {
	conform(t, "sqs", brokertest.Target{MaxPayload: 1<<20 - uuidSize, OneConsumer: true, Unordered: true, RefusesStrict: true})
}

func TestConformanceOfTopics(t *testing.T) {
	conform(t, "sns", brokertest.Target{MaxPayload: 256<<10 - uuidSize, Unordered: true, RefusesStrict: true})
}

func TestConformanceByVisibility(t *testing.T) {
	conform(t, "sqs&retry=visibility", brokertest.Target{MaxPayload: 1<<20 - uuidSize, OneConsumer: true, Unordered: true, RefusesStrict: true, CountsReceives: true})
}

func TestConformanceOfFIFO(t *testing.T) {
	conform(t, "sqs&fifo=true", brokertest.Target{MaxPayload: 1<<20 - uuidSize, OneConsumer: true, AlwaysStrict: true, CountsReceives: true})
}

func conform(t *testing.T, kind string, target brokertest.Target) {
	var suffix string
	var group *string
	var attributes map[string]string
	if target.AlwaysStrict {
		suffix, group, attributes = ".fifo", new("bare"), map[string]string{"FifoQueue": "true"}
	}
	spell := func(name string) string { return strings.ReplaceAll(name, ".", "-") + suffix }
	target.DelayStep, target.Window, target.SuppliesUUID = time.Second, 200, true
	target.Setup = func(t *testing.T) brokertest.Fixture {
		c := newCloud(t)
		return brokertest.Fixture{
			Driver: c.driver(),
			Broker: brokers.BrokerConfig{URL: c.url(kind)},
			PublishBare: func(topic, payload string) {
				if target.OneConsumer {
					c.send(spell(topic), awssqs.SendMessageInput{MessageBody: &payload, MessageGroupId: group})
					return
				}
				_, err := c.sns.Publish(t.Context(), &sns.PublishInput{TopicArn: new(arn("sns", spell(topic))), Message: &payload})
				require.NoError(t, err)
			},
			CreateQueue:  func(name string) { c.createQueue(spell(name), attributes) },
			DeleteQueue:  func(name string) { c.deleteQueue(spell(name)) },
			SetReachable: c.setReachable,
		}
	}
	brokertest.Run(t, target)
}
