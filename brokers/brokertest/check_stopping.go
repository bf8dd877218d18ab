package brokertest

import (
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"

	"github.com/mulligan/mulligan/brokers"
)

// G5, stopping is not failing. With a limit of one attempt, any that is spent
// shows as a dead letter.
var stoppingChecks = []check{
	stopSpendsNoAttempt,
	workThatFinishesInShutdownIsAcknowledged,
	memberJoiningAndLeavingLosesNothing,
	rollingRestartsMakeNoSuspect,
}

func stopSpendsNoAttempt(s *scenario) {
	s.setPolicy(1, 0)
	s.consumer.Concurrency = 1
	s.publish(order("1"), order("2"), order("3"))
	first := s.start(waitForCancel)
	s.until("a handler to begin", func() bool { return len(s.all(called)) > 0 })
	first.stop()
	interrupted := s.all(called)

	s.start(succeed)
	for _, id := range []string{"1", "2", "3"} {
		s.assertResumes(s.await(succeeded, id, 1), 1, len(interrupted.of(id)) > 0)
	}
	s.requireNoDeadLetter()
	assert.Empty(s, s.all(retried).ids())
}

func workThatFinishesInShutdownIsAcknowledged(s *scenario) {
	s.consumer.Lease = 3 * time.Second
	first := s.start(func(msg *message.Message) error {
		<-msg.Context().Done()
		time.Sleep(300 * time.Millisecond) // the rest of the work
		return nil
	})
	s.publish(order("1"))
	s.await(called, "1", 1)
	first.stop()
	assert.Equal(s, []string{"1"}, s.all(succeeded).ids(), "the stop waits for the handler")

	// A message that was not acknowledged is back once its lease has run out.
	s.start(succeed)
	s.publish(order("2"))
	s.awaitSuccess("2")
	time.Sleep(s.consumer.Lease)
	s.waitQuietPeriod()
	assert.Equal(s, []string{"1", "2"}, s.all(called).ids())
}

func memberJoiningAndLeavingLosesNothing(s *scenario) {
	s.setPolicy(1, 0)
	s.consumer.Concurrency = 2
	s.fixture.Broker.Partitions = 4
	var ids []string
	publishMore := func() {
		var msgs []*message.Message
		for range 4 {
			id := strconv.Itoa(len(ids))
			ids, msgs = append(ids, id), append(msgs, keyed(id, id))
		}
		s.publish(msgs...)
	}
	s.start(func(msg *message.Message) error {
		select {
		case <-time.After(50 * time.Millisecond):
		case <-msg.Context().Done():
		}
		return msg.Context().Err()
	})
	publishMore()
	s.awaitSuccess(ids[0])
	publishMore()

	// The second member finishes nothing, so it leaves with work in its hands.
	var busy atomic.Bool
	second := s.start(func(msg *message.Message) error {
		busy.Store(true)
		return waitForCancel(msg)
	})
	s.poll("the second member to get a share", func() error {
		publishMore()
		if !busy.Load() {
			return errors.New("it has had no message")
		}
		return nil
	})
	second.stop()
	publishMore()

	s.awaitSuccess(ids...)
	s.requireNoDeadLetter()
	if !s.target.CountsReceives {
		assert.Empty(s, s.all(called).where(func(e event) bool { return e.Attempt > 1 }).ids(), "the messages that lost an attempt")
	}
}

// No call ends before its worker stops, so the same messages come back again and again.
func rollingRestartsMakeNoSuspect(s *scenario) {
	const workers, restarts, concurrency = 3, 10, 4
	s.setPolicy(1, 0)
	s.consumer.Concurrency, s.fixture.Broker.Partitions = concurrency, 2*workers
	backlog := orders("order", min(s.window(), 1000))
	s.publish(backlog...)
	deploy := func() *service {
		var running atomic.Int64
		worker := s.start(func(msg *message.Message) error {
			running.Add(1)
			defer running.Add(-1)
			return waitForCancel(msg)
		})
		s.poll("a new worker to run at full speed", func() error {
			if busy := running.Load(); busy < concurrency {
				return fmt.Errorf("%d calls are running", busy)
			}
			if err := worker.health(); !s.target.Duplicates || !errors.Is(err, brokers.ErrSuspects) {
				return err
			}
			return nil
		})
		return worker
	}
	var deployed []*service
	for i := range workers + restarts {
		if i >= workers {
			deployed[0].stop()
			deployed = deployed[1:]
		}
		deployed = append(deployed, deploy())
	}
	for _, worker := range deployed {
		worker.stop()
	}

	s.start(succeed)
	s.awaitAll(backlog)
	s.requireNoDeadLetter()
	// A duplicate of a message that another worker is running looks just like the victim of a crash.
	if !s.target.Duplicates {
		assert.False(s, s.logged("is a suspect"))
	}
}
