package brokers

import (
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/internal/attempt"
	"github.com/mulligan/mulligan/internal/wait"
)

// receive takes deliveries from stream, as room for them appears, until the
// subscription stops.
func (s *subscription) receive(stream driver.Stream) {
	op := &trouble{doing: "receive"}
	defer s.troubles.clear(op)
	for failures := 0; ; {
		room := s.schedule.reserve(s.running)
		if room == 0 {
			return
		}
		asked := time.Now()
		deliveries, err := stream.Receive(s.running, room)
		s.admit(deliveries, room)
		switch {
		case s.running.Err() != nil:
			return
		case err != nil:
			failures++
			s.troubles.set(op, err)
			s.log.Error("cannot receive; trying again", "error", err)
			s.sleep(wait.Reconnect.Delay(failures)-time.Since(asked), nil)
		case failures > 0:
			failures = 0
			s.troubles.clear(op)
			s.log.Info("receiving again")
		}
	}
}

// admit schedules deliveries in the room that was reserved for them.
func (s *subscription) admit(deliveries []driver.Delivery, reserved int) {
	due := make([]*job, 0, len(deliveries))
	var early []*job
	now := time.Now()
	for _, delivery := range deliveries {
		j := &job{Delivery: delivery, envelope: delivery.Envelope(), arrived: now}
		// Where a broker counts a crash as an attempt, only a stop or a crash lets a
		// message outlive its last one.
		if j.envelope.Spent >= max(s.route.Policy.MaxAttempts, 2) {
			j.envelope.Redeliveries = driver.Uncounted
		}
		if j.envelope.Record != nil {
			j.account = attempt.Open(j.envelope.Record, s.route.Topic, s.route.Consumer)
			j.recorded = j.account.Attempts
		}
		if j.account != nil && j.account.RetryAt.After(now) {
			early = append(early, j)
		} else {
			due = append(due, j)
		}
	}
	s.schedule.admit(reserved, due, early)
	for _, j := range early {
		s.errands.Go(func() { s.postpone(j) })
	}
}
