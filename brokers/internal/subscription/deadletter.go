package subscription

import (
	"errors"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/attempt"
)

// deadLetter settles a job that gets no more attempts.
func (s *Subscription) deadLetter(j *job) {
	written := s.writeDeadLetter(j)
	if !written {
		s.release(j)
		return
	}
	s.logDeadLetter(j)
	if j.crashCase != nil {
		j.crashCase.Clear()
	}
	s.announceDeadLetter(j)
	s.schedule.finish(j)
}

// writeDeadLetter sends as much of the failure record as fits, and at last none.
// It returns false if j is interrupted first.
func (s *Subscription) writeDeadLetter(j *job) bool {
	return s.writeUntilDone(j, "write a dead letter", func() error {
		record := j.tracker.Encode(deadletter.MaxRecordSize)
		err := j.DeadLetter(s.graceCtx, record)
		for errors.Is(err, driver.ErrTooLarge) && record != nil {
			record = attempt.ShorterRecord(&j.tracker.Record, record)
			err = j.DeadLetter(s.graceCtx, record)
		}
		if err == nil && record == nil {
			s.log.Warn("the dead letter has no room for a record, and went without one", "id", j.tracker.ID)
		}
		return err
	})
}
