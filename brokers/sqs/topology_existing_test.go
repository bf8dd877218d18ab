package sqs_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/driver"
)

// planned returns what provisioning would create, by kind and name.
func (s *service) planned() map[string]driver.Resource {
	plan, err := s.open().Plan(s.Context(), "billing")
	require.NoError(s, err)
	wanted := map[string]driver.Resource{}
	for _, r := range plan {
		if r.Exists == nil || !*r.Exists {
			wanted[r.Kind+" "+r.Name] = r
		}
	}
	return wanted
}

func TestNewQueuesInheritTheSourcesKey(t *testing.T) {
	t.Parallel()
	const prefix = "arn:aws:kms:" + region + ":" + otherAccount + ":"
	for _, c := range []struct{ where, key, want string }{
		{"here", "alias/orders", "alias/orders"},
		{"other account", "alias/orders", prefix + "alias/orders"},
		{"other account", "1234abcd", prefix + "key/1234abcd"},
		{"other account", prefix + "key/1", prefix + "key/1"},
		{"other region", "alias/aws/sqs", "alias/aws/sqs"},
	} {
		t.Run(c.where+c.key, func(t *testing.T) {
			s := newService(t, "sqs")
			source := s.place(c.where).addQueue(s.topic, map[string]string{"KmsMasterKeyId": c.key, "KmsDataKeyReusePeriodSeconds": "600"})
			if c.where != "here" {
				s.consume(brokers.ConsumerConfig{Topic: source})
			}
			assert.Equal(t, c.want, s.planned()["queue "+s.dlq].Settings["KmsMasterKeyId"])
			s.provision()
			for _, queue := range []string{s.dlq, s.topic + "-billing-suspects", s.topic + "-billing-receipts"} {
				assert.Equal(t, c.want, s.attributesOf(queue)["KmsMasterKeyId"])
				assert.Equal(t, "600", s.attributesOf(queue)["KmsDataKeyReusePeriodSeconds"])
			}
		})
	}
}

func TestKeyOfAnotherRegionGivesNoUnencryptedDeadLetterQueue(t *testing.T) {
	s := newService(t, "sqs")
	s.consume(brokers.ConsumerConfig{Topic: s.place("other region").addQueue(s.topic, map[string]string{"KmsMasterKeyId": "alias/orders"})})
	assert.ErrorContains(t, s.open().Prepare(t.Context()), "with a key of that region")
	assert.Zero(t, s.creations())
	s.createQueue(s.dlq, map[string]string{"KmsMasterKeyId": "alias/letters"})
	s.provision()
}

func TestAccessPolicyThatExcludesTheTopicGainsAStatement(t *testing.T) {
	t.Parallel()
	const fromSNS = `{"Effect":"Allow","Principal":{"Service":"sns.amazonaws.com"},"Action":["SQS:Send*"],"Condition":{"ArnLike":{"aws:SourceArn":%q}}}`
	for name, c := range map[string]struct {
		statement string
		gains     bool
	}{
		"none":           {"", true},
		"another topic":  {fmt.Sprintf(fromSNS, arn("sns", "other")), true},
		"the owner only": {`{"Effect":"Allow","Principal":{"AWS":"arn:aws:iam::123456789012:root"},"Action":"SQS:*"}`, true},
		"TLS only":       {`{"Effect":"Deny","Principal":"*","Action":"sqs:*","Condition":{"Bool":{"aws:SecureTransport":false}}}`, true},
		"a wildcard":     {fmt.Sprintf(fromSNS, arn("sns", "t-*")), false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newService(t, "sns")
			s.createQueue(s.queue, nil)
			if c.statement != "" {
				s.set(s.queue, "Policy", `{"Version":"2012-10-17","Id":"theirs","Statement":[`+c.statement+`]}`)
			}
			_, planned := s.planned()["access policy of "+s.queue]
			assert.Equal(t, c.gains, planned)
			s.provision()
			s.provision()

			policy := s.attributesOf(s.queue)["Policy"]
			assert.Equal(t, c.gains, strings.Count(policy, `"`+arn("sns", s.topic)+`"`) == 1, policy)
			if c.statement != "" {
				var after struct {
					ID        string
					Statement []json.RawMessage
				}
				require.NoError(t, json.Unmarshal([]byte(policy), &after))
				assert.Equal(t, "theirs", after.ID)
				assert.JSONEq(t, c.statement, string(after.Statement[0]))
			}
		})
	}
}

func TestQueueForWhichSNSWouldDropMessagesIsNotSubscribed(t *testing.T) {
	s := newService(t, "sns")
	s.createQueue(s.queue, nil)
	s.denyAction("SetQueueAttributes")
	assert.ErrorContains(t, s.open().Prepare(t.Context()), "allow sqs:SetQueueAttributes")

	s.front.SetHook(nil)
	s.set(s.queue, "KmsMasterKeyId", "alias/aws/sqs")
	assert.ErrorContains(t, s.open().Prepare(t.Context()), "which SNS may not use")
	_, err := s.open().Plan(t.Context(), "billing")
	assert.ErrorContains(t, err, "which SNS may not use")
	assert.Zero(t, s.front.Calls()["Subscribe"])
}

func (s *service) publishFirst() {
	consumers := s.cfg.Consumers
	s.cfg.Consumers = nil
	s.publish(order("1"))
	s.cfg.Consumers = consumers
}

func TestQueueThatAPublisherCreatedGainsItsRedrivePolicy(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"sqs", "sqs&fifo=true"} {
		t.Run(kind, func(t *testing.T) {
			s := newService(t, kind)
			s.publishFirst()
			assert.Contains(t, slices.Collect(maps.Keys(s.planned())), "redrive policy of "+s.queue)
			s.provision()
			assert.JSONEq(t, fmt.Sprintf(`{"deadLetterTargetArn":%q,"maxReceiveCount":53}`, arn("sqs", s.dlq)), s.attributesOf(s.queue)["RedrivePolicy"])
			assert.Empty(t, s.planned())
			assert.False(t, s.logged("level=WARN"))
		})
	}
}

func TestServiceThatMayNotAddTheRedrivePolicyStarts(t *testing.T) {
	s := newService(t, "sqs")
	s.publishFirst()
	s.denyAction("SetQueueAttributes")
	s.start(succeed)
	s.awaitCalls(1)
	assert.True(t, s.logged("allow sqs:SetQueueAttributes"))
}

func TestOthersQueuesGainNoRedrivePolicy(t *testing.T) {
	s := newService(t, "sqs")
	s.provision()
	s.createQueue(s.topic+"-theirs", nil)
	s.createQueue(s.topic+"-slow", map[string]string{"MessageRetentionPeriod": "1209600", "VisibilityTimeout": "900"})
	s.createQueue(s.topic+"-secret", map[string]string{"MessageRetentionPeriod": "1209600", "KmsMasterKeyId": "alias/theirs"})
	for _, queue := range []string{s.dlq, s.topic + "-theirs", s.topic + "-slow", s.topic + "-secret"} {
		s.consume(brokers.ConsumerConfig{Topic: queue})
		s.provision()
		assert.Empty(t, s.attributesOf(queue)["RedrivePolicy"])
	}
}

func TestNewFIFOQueuesHaveHighThroughput(t *testing.T) {
	s := newService(t, "sqs&fifo=true")
	s.provision()
	for _, queue := range []string{s.queue, s.dlq} {
		assert.Subset(t, s.attributesOf(queue), map[string]string{"DeduplicationScope": "messageGroup", "FifoThroughputLimit": "perMessageGroupId"})
	}
	s.set(s.queue, "FifoThroughputLimit", "perQueue")
	s.expect("throughput", driver.Warning, "300 messages a second")
}

func TestANamingDoesNotLetASecondServiceOntoTheQueue(t *testing.T) {
	s := newService(t, "sqs")
	s.cfg.Service, s.cfg.Naming.Queue = "shop", "{service}.{topic}.{consumer}"
	s.provision()
	s.cfg.Service = "bank"
	subscriber, err := s.open().Subscriber("billing")
	require.NoError(t, err)
	_, err = subscriber.Subscribe(t.Context(), s.topic)
	assert.ErrorContains(t, err, "belongs to consumer shop-"+s.topic+"-billing")
}

func TestASecondServiceIsRefusedTheQueueOfTheFirst(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"sqs", "sqs&fifo=true"} {
		t.Run(kind, func(t *testing.T) {
			s := newService(t, kind)
			s.provision()
			s.cfg.Consumers = map[string]brokers.ConsumerConfig{"email": {Topic: s.topic}}
			client := s.open()
			subscriber, err := client.Subscriber("email")
			require.NoError(t, err)

			_, err = subscriber.Subscribe(t.Context(), s.topic)
			require.ErrorContains(t, err, "belongs to consumer billing")
			assert.ErrorContains(t, err, "set dead_letter_queue to "+s.dlq)
			found, err := client.Examine(t.Context(), "email")
			require.NoError(t, err)
			assert.True(t, slices.ContainsFunc(found, func(f brokers.Finding) bool {
				return f.Verdict == driver.Fault && strings.Contains(f.Detail, "consumer billing") && strings.Contains(f.Cure, "sns://")
			}), found)

			s.cfg.Consumers["email"] = brokers.ConsumerConfig{Topic: s.topic, DeadLetterQueue: s.dlq}
			s.startConsumer("email", succeed)
			s.publish(keyed("key", "after the rename"))
			s.awaitCalls(1)
		})
	}
}

func TestAConsumerThatMovesItsDeadLetterQueueKeepsItsSource(t *testing.T) {
	s := newService(t, "sqs")
	s.provision()
	s.configure(brokers.ConsumerConfig{DeadLetterQueue: s.topic + "-failed"})
	s.start(succeed)
	s.publish(order("1"))
	s.awaitCalls(1)
}
