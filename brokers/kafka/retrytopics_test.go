package kafka_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/retry"
)

// footprint has the partitions of each of the app's own topics, by what follows the group's name.
func (a *app) footprint() map[string]int32 {
	topics, err := a.admin().ListTopics()
	require.NoError(a.t, err)
	own := map[string]int32{}
	for name, detail := range topics {
		if suffix, ours := strings.CutPrefix(name, a.group); ours {
			own[suffix] = detail.NumPartitions
		}
	}
	return own
}

// withEveryRetryTopic gives the app's client a profile of a day, which no error chooses.
func (a *app) withEveryRetryTopic() *app {
	a.profiles = map[string]brokers.RetryConfig{"patient": {Delays: []time.Duration{24 * time.Hour}}}
	return a
}

// createLongRetryTopics adds those that the first release gave every consumer.
func (a *app) createLongRetryTopics() {
	for _, suffix := range []string{"-retry-15m", "-retry-24h"} {
		a.createTopic(a.group+suffix, 1, map[string]*string{"retention.ms": new("1209600000"), "max.message.bytes": new("2000000")})
	}
}

// waitingRetry is one that failed age ago.
func (a *app) waitingRetry(topic, payload string, age time.Duration, due time.Time) *sarama.ProducerMessage {
	record := deadletter.Record{
		Version: 1, ID: deadletter.NewID(""), Topic: a.topic, Consumer: "billing", Attempts: 1, FailedAt: time.Now().Add(-age), RetryAt: due,
	}
	waiting := aged(age, bare(topic, payload))[0]
	waiting.Headers = []sarama.RecordHeader{{Key: []byte(deadletter.RecordHeader), Value: record.Encode(deadletter.MaxRecordSize)}}
	return waiting
}

func TestAConsumerOfTwelvePartitionsGetsSixTopicsAndTwelvePartitions(t *testing.T) {
	a := newApp(t)
	a.consumer.Retry = brokers.RetryConfig{}
	a.createTopic(a.topic, 12, nil)
	a.operator()
	assert.Equal(t, map[string]int32{"-retry-5s": 4, "-retry-1m": 4, "-dlq": 1, "-dlq-resolved": 1, "-receipts": 1, "-suspects": 1}, a.footprint())
	assert.Empty(t, a.examine())
}

func TestTheRetryTopicsFollowThePolicyAndRetryPartitions(t *testing.T) {
	a := newApp(t)
	a.broker.RetryPartitions, a.consumer.Retry.InitialDelay = 3, new(2*time.Minute)
	a.operator()
	assert.Subset(t, a.footprint(), map[string]int32{"-retry-5s": 3, "-retry-1m": 3, "-retry-15m": 3})
	assert.NotContains(t, a.footprint(), "-retry-24h")
}

// A due time is rounded up, so that of most retries lies just beyond the delay.
func TestADelayOfExactlyATierStaysInThatTier(t *testing.T) {
	a := newApp(t)
	a.consumer.Retry.InitialDelay = new(5 * time.Second)
	op := a.operator()
	op.start(new(calls).handle)
	for i := range 50 {
		op.publish(text(fmt.Sprint("flaky ", i)))
		receive(t, op.retries)
	}
	assert.Empty(t, op.records(op.group+"-retry-1m"))
	assert.Len(t, op.records(op.group+"-retry-5s"), 50)
}

func TestAConsumerThatPausesForOutagesGetsATopicForTheirWaits(t *testing.T) {
	a := newApp(t)
	a.consumer.Outage = &brokers.OutageConfig{}
	a.operator()
	assert.Contains(t, a.footprint(), "-retry-15m")
	assert.Empty(t, a.examine())
}

func TestAPolicyThatGrowsNeedsNoProvisioning(t *testing.T) {
	op := newApp(t).operator()
	op.broker.Provision, op.consumer.Retry.InitialDelay = false, new(2*time.Minute)
	log := op.keepLog()
	op.start(new(calls).handle)
	op.publish(text("flaky"))

	receive(t, op.retries)
	assert.Len(t, op.records(op.group+"-retry-1m"), 1)
	require.Eventually(t, func() bool { return strings.Contains(log.String(), "lacks="+op.group+"-retry-15m") }, timeLimit, 20*time.Millisecond)
	assert.NotContains(t, op.footprint(), "-retry-15m")
	findings := op.examine()
	require.Len(t, findings, 1)
	assert.Equal(t, []string{subject(op.group + "-retry-15m"), string(driver.Warning)}, []string{findings[0].Subject, string(findings[0].Verdict)})
}

func TestALongerRetryTopicIsCreatedAndReadOnceAHandlerNeedsIt(t *testing.T) {
	op := newApp(t).operator()
	var seen calls
	op.start(func(msg *message.Message) error {
		if err := seen.handle(msg); err != nil {
			return retry.After(err, 10*time.Minute)
		}
		return nil
	})
	op.publish(text("flaky"))
	receive(t, op.retries)
	topic := op.group + "-retry-15m"
	op.awaitTopic(topic, true)
	assert.NotContains(t, op.footprint(), "-retry-24h")

	op.produce(nil, op.waitingRetry(topic, "due", 10*time.Minute, time.Now()))
	op.awaitCalls(&seen, "due/2")
	op.publish(text("flaky too"))
	receive(t, op.retries)
	assert.Len(t, op.records(topic), 2)
}

func TestRetriesInATopicThatIsNoLongerNeededAreHandledAndThenItIsNamed(t *testing.T) {
	op := newApp(t).operator()
	op.createLongRetryTopics()
	op.broker.Provision = false
	unused := func() (subjects []string) {
		for _, f := range op.examine() {
			require.Equal(t, []string{"unused", string(driver.Warning)}, []string{f.Check, string(f.Verdict)}, f.Detail)
			subjects = append(subjects, f.Subject)
		}
		return subjects
	}
	long, longest := op.group+"-retry-15m", op.group+"-retry-24h"
	op.produce(nil, op.waitingRetry(longest, "patient", time.Hour, time.Now().Add(2*time.Second)))
	assert.Equal(t, []string{subject(long)}, unused())
	assert.Equal(t, []int{0, 1}, op.depths())

	var seen calls
	op.start(seen.handle)
	op.awaitCalls(&seen, "patient/2")
	op.awaitIdle()
	assert.Equal(t, []string{subject(long), subject(longest)}, unused())

	op.deleteTopic(long)
	op.deleteTopic(longest)
	op.publish(text("flaky"))
	op.awaitCalls(&seen, "flaky/2")
	op.awaitIdle()
	assert.Empty(t, op.examine())
}
