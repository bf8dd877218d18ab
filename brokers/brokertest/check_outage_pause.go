package brokertest

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/retry"
)

// G12, an outage is not a poison message.
var outageChecks = []check{
	outagePausesAndDeadLettersNoHealthyMessage,
	outageWithLittleTrafficDeadLettersNothing,
	poisonAndPermanentErrorsNeverPause,
	outageEndsInDeadLettersAfterMaxPause,
	runOfPoisonDoesNotHoldUpTheHealthy,
}

// downstream is a service that can be down. Poison fails either way.
type downstream struct{ down atomic.Bool }

func (d *downstream) handle(msg *message.Message) error {
	if d.down.Load() || strings.HasPrefix(msg.UUID, "poison") {
		return fail(msg)
	}
	return nil
}

// sleepPastRetries sleeps for ten times the whole of a policy of two attempts.
func (s *scenario) sleepPastRetries() {
	time.Sleep(10 * max(*s.consumer.Retry.InitialDelay, s.target.DelayStep))
}

// publishUntil publishes healthy messages until done holds.
func (s *scenario) publishUntil(what string, done func() bool) {
	s.Helper()
	sent := 0
	s.poll(what, func() error {
		if done() {
			return nil
		}
		sent++
		s.publish(order(fmt.Sprint("extra", sent)))
		return errors.New("not yet")
	})
}

func outagePausesAndDeadLettersNoHealthyMessage(s *scenario) {
	s.setPolicy(2, 300*time.Millisecond)
	s.consumer.Concurrency, s.consumer.Outage = 4, &brokers.OutageConfig{}
	var service downstream
	service.down.Store(true)
	healthy := orders("healthy", 40)
	s.publish(append(message.Messages{order("poison")}, healthy...)...)
	running := s.start(service.handle)

	s.awaitLog("pausing")
	assert.ErrorIs(s, running.health(), brokers.ErrPaused)
	assert.NoError(s, running.client.Ready(s.Context()))
	paused := time.Now()
	time.Sleep(quietPeriod) // the attempts that had begun end
	before := len(s.all(called))
	s.sleepPastRetries()
	s.until("two probes", func() bool { return len(s.all(called)) >= before+2 })
	probes := s.all(called)[before:]
	early := probes.where(func(e event) bool { return e.At.Sub(paused) < 8*time.Second })
	assert.Less(s, len(early), 15, "a paused consumer only probes at first")
	assert.Less(s, len(probes), 15+len(healthy), "and then tries each message once")
	assert.NotEqual(s, probes[0].ID, probes[1].ID, "probes use different messages")

	service.down.Store(false)
	s.awaitSuccess(healthy.IDs()...)
	assert.True(s, s.logged("resuming"))
	s.poll("the health check to clear", running.health)
	s.publishUntil("the poison to be dead-lettered", func() bool { return len(s.all(deadLettered)) > 0 })
	assert.Equal(s, "poison", s.deadLetter().Header(deadletter.UUIDHeader))
}

func outageWithLittleTrafficDeadLettersNothing(s *scenario) {
	s.setPolicy(2, 300*time.Millisecond)
	s.consumer.Outage = &brokers.OutageConfig{}
	var service downstream
	s.start(service.handle)
	s.publish(order("before"))
	s.awaitSuccess("before")

	service.down.Store(true)
	s.publish(order("1"), order("2"))
	s.sleepPastRetries()
	s.await(failed, "1", 3)
	service.down.Store(false)
	s.awaitSuccess("1", "2")
	s.requireNoDeadLetter()
}

func poisonAndPermanentErrorsNeverPause(s *scenario) {
	s.setPolicy(2, 300*time.Millisecond)
	s.consumer.Outage = &brokers.OutageConfig{}
	var service downstream
	s.start(func(msg *message.Message) error {
		if strings.HasPrefix(msg.UUID, "malformed") {
			return retry.Permanent(errDeclined)
		}
		return service.handle(msg)
	})
	const malformed, poison = 25, 5
	s.publish(append(orders("malformed", malformed), orders("poison", poison)...)...)

	s.publishUntil("the dead letters", func() bool { return len(s.all(deadLettered)) >= malformed+poison })
	assert.False(s, s.logged("pausing"))
	for _, e := range s.all(deadLettered) {
		if e.Record.Reason == deadletter.ReasonExhausted && !s.target.CountsReceives {
			assert.Equal(s, 2, e.Record.Attempts, e.ID)
		}
	}
	s.requireArrivals(billing, malformed+poison)
}

func outageEndsInDeadLettersAfterMaxPause(s *scenario) {
	const maxPause = 4 * time.Second
	s.setPolicy(2, 100*time.Millisecond)
	s.consumer.Outage = &brokers.OutageConfig{MaxPause: maxPause}
	msgs := orders("order", 20)
	s.publish(msgs...)
	running := s.start(fail)

	s.requireArrivals(billing, len(msgs))
	assert.GreaterOrEqual(s, s.all(deadLettered)[0].At.Sub(s.all(called)[0].At), maxPause-s.target.DelayStep)
	assert.True(s, s.logged("max_pause has passed"))
	s.poll("the health check to clear", running.health)
}

func runOfPoisonDoesNotHoldUpTheHealthy(s *scenario) {
	s.setPolicy(5, time.Second)
	s.consumer.Outage = &brokers.OutageConfig{}
	healthy := orders("healthy", 40)
	s.publish(orders("poison", 500)...)
	var service downstream
	s.start(service.handle)
	s.awaitLog("pausing")
	s.publish(healthy...)

	s.awaitAll(healthy)
	assert.Empty(s, s.all(deadLettered).where(func(e event) bool { return strings.HasPrefix(e.ID, "healthy") }).ids())
}
