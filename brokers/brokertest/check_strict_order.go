package brokertest

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
)

// G13, strict order.
var strictChecks = []check{
	strictHoldsAKeyAndNoWorker,
	strictOrderEndsAtADeadLetter,
	strictCountAndOrderSurviveAKill,
	strictOrderSurvivesMembersComingAndGoing,
}

// askForStrict sets strict order, and reports whether the target has it. One that
// has not must refuse it at start-up, and say why.
func (s *scenario) askForStrict() bool {
	s.Helper()
	s.consumer.Ordering = brokers.OrderStrict
	if !s.target.RefusesStrict {
		return true
	}
	_, err := s.tryOpen(s.config())
	var fault *brokers.ConfigError
	require.ErrorAs(s, err, &fault)
	assert.Equal(s, "consumers.billing.ordering", fault.Key)
	assert.Contains(s, fault.Problem, "strict")
	return false
}

func (es events) withKey(key string) events {
	return es.where(func(e event) bool { return strings.HasPrefix(e.ID, key) })
}

func strictHoldsAKeyAndNoWorker(s *scenario) {
	if !s.askForStrict() {
		return
	}
	const delay = 2 * time.Second
	s.setPolicy(3, delay)
	s.consumer.Concurrency = 1
	s.publish(keyed("A", "A1"), keyed("A", "A2"), keyed("B", "B1"), keyed("B", "B2"), order("keyless"))
	s.start(func(msg *message.Message) error {
		if msg.UUID == "A1" && attemptOf(msg) < 3 {
			return fail(msg)
		}
		return nil
	})

	s.awaitSuccess("A2")
	calls := s.all(called).withKey("A")
	require.Equal(s, []string{"A1", "A1", "A1", "A2"}, calls.ids())
	assert.Equal(s, []int{1, 2, 3, 1}, calls.attempts())
	assert.GreaterOrEqual(s, calls[1].At.Sub(s.await(failed, "A1", 1).At), delay)
	for _, id := range []string{"B1", "B2", "keyless"} {
		assert.True(s, s.await(succeeded, id, 1).At.Before(calls[2].At), "%s goes on while A1 waits", id)
	}
}

func strictOrderEndsAtADeadLetter(s *scenario) {
	if !s.askForStrict() {
		return
	}
	s.publish(keyed("A", "A1"), keyed("A", "A2"))
	s.start(failing("A1"))
	s.awaitSuccess("A2")
	assert.Equal(s, "A", string(s.requireExhausted("A1", 3).Key))
	assert.Equal(s, []string{"A1", "A1", "A1", "A2"}, s.all(called).ids())
}

func strictCountAndOrderSurviveAKill(s *scenario) {
	if !s.askForStrict() {
		return
	}
	const delay = 5 * time.Second
	s.setPolicy(5, delay)
	s.consumer.Lease = 2 * time.Second
	// Where the broker would die with the process, the service stops instead.
	victim := s.role("victim", func() { s.start(failing("A1")) })
	s.publish(keyed("A", "A1"), keyed("A", "A2"))
	var end func()
	if s.target.Volatile {
		end = s.start(failing("A1")).stop
	} else {
		end = victim.spawn().kill
	}
	s.await(retried, "A1", 1)
	end()
	before := s.all(called)

	s.consumer.Lease = lease
	s.start(succeed)
	s.awaitSuccess("A2")
	calls := s.all(called)[len(before):]
	require.Equal(s, []string{"A1", "A2"}, calls.ids())
	s.assertResumes(calls[0], 2, len(before) > 1)
	assert.GreaterOrEqual(s, calls[0].At.Sub(s.await(failed, "A1", 1).At), delay, "the retry is not early")
}

func strictOrderSurvivesMembersComingAndGoing(s *scenario) {
	if !s.askForStrict() {
		return
	}
	s.setPolicy(20, 200*time.Millisecond)
	s.fixture.Broker.Partitions = 2
	keys, sent := []string{"A", "B", "C", "D"}, map[string][]string{}
	var msgs message.Messages
	for i := range 6 {
		for _, key := range keys {
			id := fmt.Sprint(key, i)
			msgs, sent[key] = append(msgs, keyed(key, id)), append(sent[key], id)
		}
	}
	flaky := func(msg *message.Message) error {
		time.Sleep(100 * time.Millisecond)
		if attemptOf(msg) < 3 {
			return fail(msg)
		}
		return nil
	}
	s.publish(msgs...)

	first := s.start(flaky)
	s.awaitSuccess("A0")
	s.start(flaky)
	s.awaitSuccess("A2")
	first.stop()
	s.awaitSuccess(msgs.IDs()...)
	for _, key := range keys {
		assert.Equal(s, sent[key], slices.Compact(s.all(called).withKey(key).ids()), "the calls for key %s", key)
		assert.Equal(s, sent[key], slices.Compact(s.all(succeeded).withKey(key).ids()), "the successes for key %s", key)
	}
	s.requireNoDeadLetter()
}
