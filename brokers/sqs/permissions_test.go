package sqs_test

import (
	"context"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/testbrokers/awsfront"
)

// role is a process that may do only what docs/reference/sqs.md lists for it.
type role struct {
	*service
	name string
	mu   sync.Mutex
	// used has each grant, such as "SendMessage on source".
	used map[string]bool
}

func (s *service) as(name, kind string) *role {
	r := &role{service: &service{cloud: newCloud(s.T), cfg: s.cfg, topic: s.topic, queue: s.queue, dlq: s.dlq}, name: name, used: map[string]bool{}}
	r.cfg.Brokers = map[string]brokers.BrokerConfig{"main": {URL: r.url(kind), Provision: name == "Provisioning"}}
	docs, err := os.ReadFile("../../docs/reference/sqs.md")
	require.NoError(s, err)
	for line := range strings.Lines(strings.ReplaceAll(string(docs), "`", "")) {
		if row, ok := strings.CutPrefix(line, "| "+name+" | "); ok {
			cells := strings.Split(row, " |")
			for place := range strings.SplitSeq(cells[0], ", ") {
				for grant := range strings.FieldsSeq(cells[1]) {
					if api, action, _ := strings.Cut(grant, ":"); api != "sns" || kind == "sns" || place == "alarm topic" {
						r.used[action+" on "+place] = false
					}
				}
			}
		}
	}
	require.NotEmpty(s, r.used)
	places := map[string]string{
		"": "*", s.topic + "-alarms": "alarm topic", s.dlq: "dead letters",
		s.topic + "-billing-suspects": "suspects", s.topic + "-billing-receipts": "receipts", s.topic: "topic",
	}
	places[s.queue] = "source"
	r.front.SetHook(func(_ context.Context, call awsfront.Call) awsfront.Fault {
		r.mu.Lock()
		defer r.mu.Unlock()
		grant := strings.TrimSuffix(call.Action, "Batch") + " on " + places[call.Resource]
		switch _, ok := r.used[grant]; {
		case call.Action == "GetCallerIdentity": // which AWS allows to everyone
			return awsfront.Fault{}
		case call.Resource == "mulligan-ping":
			return awsfront.Fault{Err: awsfront.AccessDenied}
		case !ok:
			assert.Fail(s, "a call is denied", "%s is denied %s", name, grant)
			return awsfront.Fault{Err: awsfront.AccessDenied}
		}
		r.used[grant] = true
		return awsfront.Fault{}
	})
	return r
}

func (r *role) unused() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Keys(r.used)), func(grant string) bool { return r.used[grant] })
}

func TestEachRoleNeedsExactlyItsDocumentedPermissions(t *testing.T) {
	t.Parallel()
	for kind, publisherRole := range map[string]string{"sqs": "Queue publisher", "sns": "Topic publisher"} {
		t.Run(kind, func(t *testing.T) {
			s := newService(t, kind)
			provisioning, publisher, consumer := s.as("Provisioning", kind), s.as(publisherRole, kind), s.as("Consumer", kind)
			operator, doctor := s.as("Operator", kind), s.as("Doctor", kind)
			// A publisher starts first, and on SNS the queue exists with no policy.
			if kind == "sns" {
				s.createQueue(s.queue, map[string]string{"MessageRetentionPeriod": "1209600"})
			}
			early := &service{cloud: provisioning.cloud, cfg: brokers.Config{Brokers: provisioning.cfg.Brokers}}
			require.NoError(t, early.publishTo(s.topic))
			provisioning.provision()
			if kind == "sns" {
				s.deleteQueue(s.queue)
			}
			provisioning.provision()

			// Two receives that come to nothing make a crash suspect, and another's entry in the crash log is released.
			publisher.publish(order("1"))
			s.receive(s.queue, 1)
			s.receive(s.queue, 1)
			s.send(s.topic+"-billing-suspects", awssqs.SendMessageInput{MessageBody: new("another's")})
			consumer.configure(brokers.ConsumerConfig{Lease: 6 * time.Second})
			consumer.start(func(*message.Message) error {
				for len(consumer.called()) == 1 && slices.Contains(consumer.unused(), "ChangeMessageVisibility on source") && t.Context().Err() == nil {
					time.Sleep(50 * time.Millisecond) // until the lease has been extended
				}
				if len(consumer.called()) <= 3 {
					return errDeclined
				}
				return nil
			})
			eventually(t, "a dead letter", func() bool { return s.attributesOf(s.dlq)["ApproximateNumberOfMessages"] == "1" })

			op := operator.operator()
			op.list()
			op.mustRedrive(1, deadletter.RedriveOptions{Canaries: 1})
			_, err := operator.open().Stats(t.Context(), "billing")
			require.NoError(t, err)
			lock, err := operator.broker(operator.url(kind)).Lock(t.Context(), s.dlq)
			require.NoError(t, err)
			require.NoError(t, lock.Unlock(t.Context()))
			steering := operator.open()
			_, err = steering.Pause(t.Context(), "billing", time.Hour, "ana", "")
			require.NoError(t, err)
			require.NoError(t, steering.Resume(t.Context(), "billing"))
			waiting, err := steering.Waiting("billing")
			require.NoError(t, err)
			require.NoError(t, waiting.RetryNow(t.Context(), deadletter.Filter{}))

			s.putAlarm(s.alarm(s.alarmTopic()))
			doctor.examine()
			_, err = doctor.open().Plan(t.Context(), "billing")
			require.NoError(t, err)
			for _, r := range []*role{provisioning, publisher, consumer, operator, doctor} {
				assert.Empty(t, r.unused(), "%s does not need these", r.name)
			}
		})
	}
}
