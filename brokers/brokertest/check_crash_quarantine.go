package brokertest

import (
	"os"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
)

// G11, a message that kills the process is quarantined, and no other.
var crashChecks = []check{
	exitingMessageIsQuarantinedAlone,
	messageThatKillsFromAnotherGoroutineIsQuarantined,
	retryThatKillsDoesNotBringBackItsOriginal,
	twinsThatKillAreBothQuarantined,
	ordinaryKillsDeadLetterNothing,
	unrelatedCrashLoopDeadLettersNothing,
}

// prepareForCrashes shortens the lease, for a scenario whose processes die and are started again.
func (s *scenario) prepareForCrashes() {
	if s.target.Volatile {
		s.Skip("a message in a broker inside the process dies with it")
	}
	s.consumer.Lease, s.consumer.Concurrency = 2*time.Second, 20
}

// restartUntil starts r again each time that it dies, until done holds. More than
// limit restarts fail the test.
func (s *scenario) restartUntil(r role, limit int, done func() bool) {
	s.Helper()
	for restarts := 0; ; restarts++ {
		require.LessOrEqual(s, restarts, limit, "the restarts")
		process := r.spawn()
		s.until("the process to die or to finish", func() bool { return done() || len(s.all(died)) > restarts })
		if done() {
			return
		}
		<-process.gone
	}
}

func (s *scenario) allSucceeded(consumer string, ids ...string) bool {
	done := s.all(succeeded).by(consumer).ids()
	return !slices.ContainsFunc(ids, func(id string) bool { return !slices.Contains(done, id) })
}

// The healthy messages outlast the killer, so they are in flight at every crash
// until they run alone. To a second consumer the killer is healthy too.
func exitingMessageIsQuarantinedAlone(s *scenario) {
	s.prepareForCrashes()
	const attempts = 2
	s.setPolicy(attempts, 100*time.Millisecond)
	if !s.target.OneConsumer {
		s.consumers = []string{billing, "email"}
	}
	service := s.role("service", func() {
		s.start(func(msg *message.Message) error {
			if msg.UUID == "killer" && message.HandlerNameFromCtx(msg.Context()) == billing {
				time.Sleep(100 * time.Millisecond)
				os.Exit(3)
			}
			time.Sleep(300 * time.Millisecond)
			return nil
		})
	})
	healthy := orders("healthy", 16)
	s.publish(slices.Insert(slices.Clone(healthy), 8, order("killer"))...)

	s.restartUntil(service, attempts+5, func() bool {
		return len(s.all(deadLettered)) > 0 && s.allSucceeded(billing, healthy.IDs()...) &&
			(s.target.OneConsumer || s.allSucceeded("email", append(healthy.IDs(), "killer")...))
	})
	letter := s.deadLetter()
	assert.Equal(s, "killer", letter.Header(deadletter.UUIDHeader))
	assert.Equal(s, deadletter.ReasonCrashed, letter.Reason)
	assert.Equal(s, order("killer").Payload, message.Payload(letter.Payload))
	assert.Equal(s, []string{"killer"}, s.all(deadLettered).ids())
	assert.True(s, s.logged("running a message alone", "crashes_alone=1"), "one crash alone is not enough")
}

// This killer strikes at once, before any commit or acknowledgement can go out,
// and it does so on its second attempt.
func messageThatKillsFromAnotherGoroutineIsQuarantined(s *scenario) {
	s.prepareForCrashes()
	const attempts = 2
	s.setPolicy(attempts, 100*time.Millisecond)
	service := s.role("service", func() {
		s.start(func(msg *message.Message) error {
			if msg.UUID != "killer" {
				return nil
			}
			if attemptOf(msg) == 1 {
				return fail(msg)
			}
			go func() { panic("fatal error in a library") }()
			return waitForCancel(msg)
		})
	})
	healthy := orders("healthy", 10)
	s.publish(append(message.Messages{order("killer")}, healthy...)...)

	s.restartUntil(service, attempts+5, func() bool { return len(s.all(deadLettered)) > 0 && s.allSucceeded(billing, healthy.IDs()...) })
	s.readDeadLetters(billing)
	letter := s.letterIn(s.await(arrived, "killer", 1))
	assert.Equal(s, deadletter.ReasonCrashed, letter.Reason)
	assert.Equal(s, s.all(deadLettered).ids(), s.all(deadLettered).of("killer").ids(), "only the killer is dead-lettered")
}

// An original that came back would leave another retry, with its own crashes to come. The
// retry has no delay, and a message before it is unfinished, which can keep an acknowledgement back.
func retryThatKillsDoesNotBringBackItsOriginal(s *scenario) {
	s.prepareForCrashes()
	if s.target.Duplicates {
		s.Skip("this broker brings messages back by itself")
	}
	s.setPolicy(3, 0)
	victim := s.role("victim", func() {
		s.start(func(msg *message.Message) error {
			if msg.UUID != "killer" {
				return waitForCancel(msg)
			}
			if attemptOf(msg) > 1 {
				os.Exit(3)
			}
			return fail(msg)
		})
	})
	s.publish(order("slow"), order("killer"))
	victim.spawn()
	s.until("the process to die", func() bool { return len(s.all(died)) > 0 })

	before := len(s.all(called).of("killer"))
	s.consumer.Lease = lease
	s.start(succeed)
	s.awaitSuccess("slow", "killer")
	s.waitQuietPeriod()
	after := s.all(called).of("killer")[before:]
	require.Len(s, after, 1, "the calls after the crash")
	assert.Greater(s, after[0].Attempt, 1)
}

// A broker that gives its messages no identity cannot tell these two apart.
func twinsThatKillAreBothQuarantined(s *scenario) {
	s.prepareForCrashes()
	const attempts = 1
	s.setPolicy(attempts, 0)
	service := s.role("service", func() {
		s.start(func(*message.Message) error {
			os.Exit(3)
			return nil
		})
	})
	s.publish(order("twin"), order("twin"))
	s.readDeadLetters(billing)

	s.restartUntil(service, 2*(attempts+5), func() bool { return len(s.all(arrived)) >= 2 })
	for _, arrival := range s.all(arrived) {
		assert.Equal(s, deadletter.ReasonCrashed, s.letterIn(arrival).Reason)
	}
}

// The same messages are in flight at one kill after another, until one of them is alone at the last.
func ordinaryKillsDeadLetterNothing(s *scenario) {
	s.prepareForCrashes()
	s.setPolicy(1, 0)
	victim := s.role("victim", func() { s.start(waitForCancel) })
	inFlight := orders("slow", 2)
	s.publish(inFlight...)
	for kills := 0; !s.logged("running a message alone"); kills++ {
		require.Less(s, kills, 8, "the kills")
		before := len(s.all(called))
		process := victim.spawn()
		s.until("a call", func() bool { return len(s.all(called)) > before })
		s.waitQuietPeriod()
		process.kill()
	}

	gate := make(chan struct{})
	s.consumer.Lease = lease
	s.start(func(msg *message.Message) error {
		if !slices.Contains(inFlight.IDs(), msg.UUID) {
			s.block(gate)
		}
		return nil
	})
	s.awaitSuccess(inFlight.IDs()...)

	before := len(s.all(called))
	s.publish(orders("later", s.consumer.Concurrency)...)
	s.until("every worker to be busy again", func() bool { return len(s.all(called))-before >= s.consumer.Concurrency })
	close(gate)
	s.requireNoDeadLetter()
}

// Each process is killed at the same age, as by a failing liveness check, before any call can end.
func unrelatedCrashLoopDeadLettersNothing(s *scenario) {
	s.prepareForCrashes()
	s.setPolicy(1, 0)
	victim := s.role("victim", func() { s.start(waitForCancel) })
	inFlight := orders("slow", s.consumer.Concurrency)
	s.publish(inFlight...)
	for kills := 0; kills < 6 || !s.logged("is a suspect"); kills++ {
		require.Less(s, kills, 12, "the kills")
		process := victim.spawn()
		time.Sleep(3 * s.consumer.Lease)
		process.kill()
	}

	s.consumer.Lease = lease
	running := s.start(succeed)
	s.awaitAll(inFlight)
	s.poll("the health check to clear", running.health)
	s.requireNoDeadLetter()
	assert.False(s, s.logged("running a message alone"))
}
