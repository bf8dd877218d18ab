package brokertest

import (
	"fmt"
	"strconv"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
)

// G13, order, and the bound on concurrency.
var orderChecks = []check{
	keyStartsInOrderAndNeverOverlaps,
	busyKeyBlocksNoOther,
	failedMessageStepsAsideUnlessStrict,
	orderNoneLetsAKeyOverlap,
	concurrencyIsReachedAndNotPassed,
}

func keyStartsInOrderAndNeverOverlaps(s *scenario) {
	var msgs message.Messages
	sent := map[string][]string{}
	for i := range 10 {
		for _, key := range []string{"A", "B", "C"} {
			id := fmt.Sprint(key, i)
			msgs, sent[key] = append(msgs, keyed(key, id)), append(sent[key], id)
		}
	}
	s.publish(msgs...)
	s.start(func(*message.Message) error {
		time.Sleep(20 * time.Millisecond)
		return nil
	})
	s.awaitSuccess(msgs.IDs()...)

	for key, ids := range sent {
		ofKey := func(e event) bool { return brokers.Key(e.message()) == key }
		assert.Equal(s, 1, s.mostAtOnce(ofKey), "the calls at once for key %s", key)
		if started := s.all(called).where(ofKey).ids(); s.target.Unordered {
			assert.ElementsMatch(s, ids, started)
		} else {
			assert.Equal(s, ids, started)
		}
	}
}

func busyKeyBlocksNoOther(s *scenario) {
	s.consumer.Concurrency = 2
	s.fixture.Broker.Partitions = 1
	gate := make(chan struct{})
	s.start(func(msg *message.Message) error {
		if brokers.Key(msg) == "A" {
			s.block(gate)
		}
		return nil
	})
	s.publish(keyed("A", "A1"))
	s.await(called, "A1", 1)
	s.publish(keyed("A", "A2"), keyed("A", "A3"), keyed("A", "A4"), keyed("B", "B1"))

	s.awaitSuccess("B1")
	assert.Equal(s, []string{"A1", "B1"}, s.all(called).ids())
	close(gate)
	s.awaitSuccess("A1", "A2", "A3", "A4")
}

func failedMessageStepsAsideUnlessStrict(s *scenario) {
	s.setPolicy(2, 3*time.Second)
	s.publish(keyed("A", "A1"), keyed("A", "A2"), keyed("B", "B1"))
	s.start(func(msg *message.Message) error {
		if brokers.Key(msg) == "A" {
			return fail(msg)
		}
		return nil
	})

	s.requireArrivals(billing, 2)
	require.Equal(s, upTo(2), s.all(called).of("A1").attempts())
	require.Equal(s, upTo(2), s.all(called).of("A2").attempts(), "A2 keeps all its attempts")
	retryOfA1, startOfA2 := s.await(called, "A1", 2).At, s.await(called, "A2", 1).At
	assert.True(s, s.await(succeeded, "B1", 1).At.Before(retryOfA1), "B1 goes on while A1 waits")
	if s.target.AlwaysStrict {
		assert.True(s, startOfA2.After(s.await(failed, "A1", 2).At), "A2 waits until A1 is dead-lettered")
	} else {
		assert.True(s, startOfA2.Before(retryOfA1), "A2 goes on while A1 waits")
	}
}

func orderNoneLetsAKeyOverlap(s *scenario) {
	s.consumer.Ordering = brokers.OrderNone
	want := 3
	if s.target.AlwaysStrict {
		want = 1
	}
	s.assertRunAtOnce(want, keyed("A", "A1"), keyed("A", "A2"), keyed("A", "A3"))
}

// Messages with no key have no order, so nothing but the bound holds them back.
func concurrencyIsReachedAndNotPassed(s *scenario) {
	s.consumer.Concurrency = 5
	s.assertRunAtOnce(5, mapSlice(upTo(20), func(i int) *message.Message { return order(strconv.Itoa(i)) })...)
}

// assertRunAtOnce blocks every handler until want of them are running, and a while longer.
func (s *scenario) assertRunAtOnce(want int, msgs ...*message.Message) {
	s.Helper()
	gate := make(chan struct{})
	s.publish(msgs...)
	s.start(func(*message.Message) error {
		s.block(gate)
		return nil
	})
	s.until(fmt.Sprintf("%d calls at once", want), func() bool { return len(s.all(called)) >= want })
	s.waitQuietPeriod()
	close(gate)
	s.awaitSuccess(message.Messages(msgs).IDs()...)
	assert.Equal(s, want, s.mostAtOnce(func(event) bool { return true }))
}

// mostAtOnce returns how many of the chosen calls have ever run at the same time.
func (j *journal) mostAtOnce(chosen func(event) bool) (most int) {
	running := 0
	for _, e := range j.all(called, succeeded, failed).where(chosen) {
		if e.Kind == called {
			running++
		} else {
			running--
		}
		most = max(most, running)
	}
	return most
}
