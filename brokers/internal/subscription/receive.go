package subscription

import (
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/failing"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/wait"
)

// receive takes deliveries from stream, as room for them appears, until the
// subscription stops.
func (s *Subscription) receive(stream driver.Stream) {
	op := &failing.Op{Doing: "receive"}
	defer s.failing.Clear(op)
	for failures := 0; ; {
		room := s.schedule.reserve(s.running)
		if room == 0 {
			return
		}
		s.awaitRoomInLease()
		s.awaitResume(nil)
		asked := time.Now()
		deliveries, err := stream.Receive(s.running, room)
		s.addJobs(deliveries, room)
		switch {
		case s.running.Err() != nil:
			return
		case err != nil:
			failures++
			s.failing.Set(op, err)
			s.log.Error("cannot receive; trying again", "error", err)
			s.sleep(wait.Reconnect.Delay(failures)-time.Since(asked), nil)
		case failures > 0:
			failures = 0
			s.failing.Clear(op)
			s.log.Info("receiving again")
		}
	}
}

// addJobs schedules deliveries in the room that was reserved for them.
func (s *Subscription) addJobs(deliveries []driver.Delivery, reserved int) {
	due := make([]*job, 0, len(deliveries))
	var early []*job
	now, orders := time.Now(), s.cfg.Orders.State()
	for _, delivery := range deliveries {
		j := s.newJob(delivery, now)
		s.warnOfOtherConsumer(j)
		if j.tracker != nil && j.tracker.RetryAt.After(now) && !s.hasten(j, orders, j.tracker.RetryAt) {
			early = append(early, j)
		} else {
			due = append(due, j)
		}
	}
	s.schedule.add(reserved, due, early)
	for _, j := range early {
		s.postponeEarlyRetry(j)
	}
}

// warnOfOtherConsumer logs, once, a retry that another consumer of this topic has scheduled.
// It is handled all the same, since that consumer may be this one under its old name.
func (s *Subscription) warnOfOtherConsumer(j *job) {
	if j.tracker == nil || j.tracker.Displaced == "" || j.hasRecord() {
		return
	}
	other, err := deadletter.ParseRecord(j.envelope.Record)
	if err != nil || other.Topic != s.cfg.Route.Topic || other.RetryAt.IsZero() {
		return
	}
	s.otherConsumer.Do(func() {
		s.log.Error("received another consumer's retry; unless this consumer replaces that one, they share a queue and take each other's messages: give each its own",
			"other_consumer", other.Consumer, "queue", s.cfg.Route.Queue)
	})
}
