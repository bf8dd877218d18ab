package telemetry_test

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/memory"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/attempt"
	"github.com/mulligan/mulligan/middleware/telemetry"
	"github.com/mulligan/mulligan/retry"
)

func TestMetricsCountWhatHappenedAndNameNoMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(t, "memory://", brokers.ConsumerConfig{Concurrency: 1})
		s.bill(t, func(msg *message.Message) error {
			switch msg.UUID {
			case "poison":
				panic("no such currency")
			case "malformed":
				return retry.Permanent(&fs.PathError{Op: "open", Path: "invoice", Err: fs.ErrNotExist})
			case "stuck":
				<-msg.Context().Done()
				return msg.Context().Err()
			}
			time.Sleep(3 * time.Second) // holds the only worker, so the poison's retry is late
			return nil
		})
		for _, id := range []string{"poison", "slow", "malformed"} {
			require.NoError(t, s.pub.Publish(s.topic, message.NewMessage(id, nil)))
		}
		receive(t, s.letters)
		receive(t, s.letters)
		require.NoError(t, s.pub.Publish(s.topic, message.NewMessage("stuck", nil)))
		synctest.Wait()
		require.NoError(t, s.client.Close())

		common := map[string]string{
			"messaging.system": "memory", "messaging.destination.name": s.topic,
			"messaging.destination.subscription.name": s.topic + "-billing", "mulligan.consumer": "billing",
		}
		with := func(pairs ...string) map[string]string {
			labels := maps.Clone(common)
			for i := 0; i < len(pairs); i += 2 {
				labels[pairs[i]] = pairs[i+1]
			}
			return labels
		}
		const op, outcome, reason = "messaging.operation.name", "mulligan.outcome", "mulligan.reason"
		for name, want := range map[string][]point{
			"messaging.client.consumed.messages": {{with(op, "process"), 5, 0}},
			"messaging.process.duration": {
				{with(op, "process"), 2, 3},
				{with(op, "process", "error.type", "panic"), 2, 0},
				{with(op, "process", "error.type", "*fs.PathError"), 1, 0},
			},
			"mulligan.attempts": {
				{with(outcome, "handled"), 1, 0}, {with(outcome, "retried"), 1, 0},
				{with(outcome, "dead_lettered"), 2, 0}, {with(outcome, "interrupted"), 1, 0},
				{with(outcome, "deferred"), 0, 0}, {with(outcome, "discarded"), 0, 0},
			},
			"mulligan.dead_letters": {
				{with(reason, "exhausted"), 1, 0}, {with(reason, "permanent"), 1, 0},
				{with(reason, "crashed"), 0, 0}, {with(reason, "undecodable"), 0, 0}, {with(reason, "broker"), 0, 0},
				{with(reason, "expired"), 0, 0},
			},
			"mulligan.retry.lateness": {{common, 1, (3*time.Second - retryDelay).Seconds()}},
		} {
			assert.ElementsMatch(t, want, s.points(t, name), name)
		}
	})
}

func TestPausedFollowsAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(t, "memory://", brokers.ConsumerConfig{Outage: &brokers.OutageConfig{}})
		var mended atomic.Bool
		s.bill(t, func(*message.Message) error {
			if mended.Load() {
				return nil
			}
			return errors.New("connection refused")
		})
		pausedAMinuteLater := func() map[string]int64 {
			time.Sleep(time.Minute)
			return s.by(t, "mulligan.paused", "mulligan.consumer")
		}
		assert.Equal(t, map[string]int64{"billing": 0}, pausedAMinuteLater())
		for range 30 {
			require.NoError(t, s.pub.Publish(s.topic, message.NewMessage("", nil)))
		}
		assert.Equal(t, map[string]int64{"billing": 1}, pausedAMinuteLater())
		mended.Store(true)
		assert.Equal(t, map[string]int64{"billing": 0}, pausedAMinuteLater())
		require.NoError(t, s.client.Close())
		assert.Empty(t, pausedAMinuteLater())
	})
}

func TestStalledFollowsAHungHandlerAndFeedsTheAlertRules(t *testing.T) {
	rules, err := os.ReadFile("../../docs/alerts.yml")
	require.NoError(t, err)
	_, ofServices, _ := strings.Cut(string(rules), "- name: mulligan-services")
	names := regexp.MustCompile(`mulligan_\w+`).FindAllString(ofServices, -1)
	slices.Sort(names)
	assert.Equal(t, []string{"mulligan_cause", "mulligan_consumer", "mulligan_missed_total", "mulligan_paused", "mulligan_stalled"}, slices.Compact(names))

	synctest.Test(t, func(t *testing.T) {
		s := newService(t, "memory://", brokers.ConsumerConfig{})
		released := make(chan struct{})
		s.bill(t, func(*message.Message) error {
			<-released
			return nil
		})
		stalledAfter := func(d time.Duration) map[string]int64 {
			time.Sleep(d)
			return s.by(t, "mulligan.stalled", "mulligan.cause")
		}
		require.NoError(t, s.pub.Publish(s.topic, message.NewMessage("", nil)))
		assert.Equal(t, map[string]int64{"no_progress": 0, "busy_key": 0, "suspects": 0}, stalledAfter(55*time.Second))
		assert.Equal(t, map[string]int64{"no_progress": 1, "busy_key": 0, "suspects": 0}, stalledAfter(10*time.Second))
		assert.Equal(t, map[string]int64{"billing": 1}, s.by(t, "mulligan.stalled", "mulligan.consumer"))
		close(released)
		assert.Equal(t, map[string]int64{"no_progress": 0, "busy_key": 0, "suspects": 0}, stalledAfter(2*time.Second))
	})
}

func quietSubject(scheme string) attempt.Subject {
	return attempt.Subject{
		Scheme: scheme, Topic: "orders", Consumer: "billing", Queue: "q",
		Holdups: func() (none [attempt.Holdups]error) { return none }, Missed: func() int64 { return 0 },
	}
}

func observe(scheme string, opts ...telemetry.Option) attempt.Observation {
	return telemetry.Instrument(opts...).(attempt.Observer).Observe(quietSubject(scheme))
}

func TestErrorTypesAreBounded(t *testing.T) {
	s := newSDK()
	o := observe("memory", s.options...)
	for i := range 200 {
		ctx := o.Begin(context.Background(), message.NewMessage("", nil), 1, nil)
		o.End(ctx, attempt.Retried, &deadletter.Record{ErrorType: "type" + strconv.Itoa(i%100)})
	}
	types := s.by(t, "messaging.process.duration", "error.type")
	assert.Len(t, types, 21)
	assert.EqualValues(t, 2, types["type0"])
	assert.EqualValues(t, 160, types["_OTHER"])
}

func TestEachBrokerHasTheConventionsName(t *testing.T) {
	const group, subscription = "messaging.consumer.group.name", "messaging.destination.subscription.name"
	for scheme, want := range map[string]map[string]string{
		"kafka": {"messaging.system": "kafka", group: "q"},
		"amqps": {"messaging.system": "rabbitmq", subscription: "q"},
		"sqs":   {"messaging.system": "aws_sqs", subscription: "q"},
		"sns":   {"messaging.system": "aws.sns", subscription: "q"},
	} {
		s := newSDK()
		observe(scheme, s.options...)
		assert.Subset(t, s.points(t, "mulligan.paused")[0].labels, want)
	}
}

func TestMissedFollowsTheStream(t *testing.T) {
	s, missed := newSDK(), int64(0)
	subject := quietSubject("kafka")
	subject.Missed = func() int64 { return missed }
	telemetry.Instrument(s.options...).(attempt.Observer).Observe(subject)
	assert.Equal(t, map[string]int64{"billing": 0}, s.by(t, "mulligan.missed", "mulligan.consumer"))
	missed = 100
	assert.Equal(t, map[string]int64{"billing": 100}, s.by(t, "mulligan.missed", "mulligan.consumer"))
}

func TestAnOldBrokerOfTheSameKindHasItsOwnSeries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSDK()
		cfg, err := brokers.ParseConfig("mulligan.yaml", []byte(`
brokers: {main: {url: "memory://new"}, old: {url: "memory://old"}}
consumers: {billing: {topic: orders, drain_from: old}}`))
		require.NoError(t, err)
		client, err := brokers.Open(t.Context(), cfg, memory.Driver(), quiet, telemetry.Instrument(s.options...))
		require.NoError(t, err)
		defer client.Close()
		defer route(t.Context(), t, client, "billing", "orders", func(*message.Message) error { return nil })()
		publisher, err := client.Publisher("old")
		require.NoError(t, err)
		require.NoError(t, publisher.Publish("orders", message.NewMessage("1", nil)))
		synctest.Wait()
		assert.Equal(t, map[string]int64{"": 0, "old": 1}, s.by(t, "messaging.client.consumed.messages", "mulligan.drain_from"))
	})
}
