package brokertest

import (
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
)

const (
	// waitLimit is how long anything may take before the test gives up on it.
	waitLimit = 60 * time.Second
	// quietPeriod is how long a test waits for what must not happen.
	quietPeriod = time.Second
)

// until waits for done to hold, asking again after each event.
func (s *scenario) until(what string, done func() bool) {
	s.Helper()
	deadline := time.After(waitLimit)
	for changed := s.nextChange(); !done(); changed = s.nextChange() {
		select {
		case <-changed:
		case <-deadline:
			s.Fatalf("waited %v for %s", waitLimit, what)
		}
	}
}

// await waits until the message with this id has n events of a kind, and returns the nth.
func (s *scenario) await(k kind, id string, n int) event {
	s.Helper()
	s.until(fmt.Sprintf("message %q to have %d %q events", id, n, k), func() bool { return len(s.all(k).of(id)) >= n })
	return s.all(k).of(id)[n-1]
}

// awaitSuccess waits until each of the messages has succeeded.
func (s *scenario) awaitSuccess(ids ...string) {
	s.Helper()
	for _, id := range ids {
		s.await(succeeded, id, 1)
	}
}

// awaitAll is awaitSuccess for many messages, with one waitLimit for all.
func (s *scenario) awaitAll(msgs message.Messages) {
	s.Helper()
	s.poll("every message to succeed", func() error {
		left := map[string]bool{}
		for _, msg := range msgs {
			left[msg.UUID] = true
		}
		for _, e := range s.all(succeeded) {
			delete(left, e.ID)
		}
		if len(left) > 0 {
			return fmt.Errorf("%d of %d have not", len(left), len(msgs))
		}
		return nil
	})
}

func (s *scenario) awaitLog(parts ...string) {
	s.Helper()
	s.until(fmt.Sprintf("a line in the log with %q", parts), func() bool { return s.logged(parts...) })
}

// poll waits for what no event announces, by calling try until it returns nil.
func (s *scenario) poll(what string, try func() error) {
	s.Helper()
	deadline := time.Now().Add(waitLimit)
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			s.Fatalf("waited %v for %s: %v", waitLimit, what, err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// waitQuietPeriod gives what must not happen the time to happen, a short retry included.
func (s *scenario) waitQuietPeriod() { time.Sleep(quietPeriod + s.target.DelayStep) }

// block keeps a handler waiting until gate is closed, or the test ends.
func (s *scenario) block(gate <-chan struct{}) {
	select {
	case <-gate:
	case <-s.Context().Done():
	}
}
