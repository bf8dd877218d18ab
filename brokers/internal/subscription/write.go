package subscription

import (
	"errors"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/failing"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/attempt"
)

// writeResult is how the writing of a retry or a dead letter ended.
type writeResult int

const (
	stored writeResult = iota
	// noRoom: a retry is too large with even the minimal failure record.
	noRoom
	// givenUp: the job was interrupted first.
	givenUp
)

// write is the storing of the copy that takes a job's place on the broker.
type write struct {
	sub *Subscription
	job *job
	// kind is toRetry or toDeadLetter.
	kind outcome
	op   failing.Op
	// record is that of the latest try.
	record []byte
}

func (s *Subscription) newWrite(j *job, kind outcome) *write {
	w := &write{sub: s, job: j, kind: kind, op: failing.Op{Doing: "write a retry"}}
	if kind == toDeadLetter {
		w.op.Doing = "write a dead letter"
	}
	return w
}

// start hands the copy to the driver, and returns. No goroutine waits for the broker's confirm,
// unless the first try fails. then is called on a goroutine that it may keep for a while.
func (w *write) start(then func(*job, writeResult)) {
	s, j := w.sub, w.job
	if j.isLost() {
		s.followUps.run(func() { then(j, givenUp) })
		return
	}
	s.writing.Add(1)
	s.replacements.begin(w)
	endTry := s.failing.Begin(&w.op, func() { s.cfg.LogBlocked(s.log, w.op.Doing) })
	w.record = j.tracker.Encode(deadletter.MaxRecordSize)
	w.send(func(err error) {
		wasBlocked := endTry()
		if wasBlocked {
			s.failing.Clear(&w.op)
		}
		if err != nil {
			s.writing.Add(-1)
			s.background.Go(func() {
				result := w.untilDone(err)
				s.replacements.end(w)
				then(j, result)
			})
			return
		}
		s.replacements.end(w)
		s.followUps.run(func() {
			defer s.writing.Add(-1)
			then(j, stored)
		})
	})
}

func (w *write) send(done func(error)) {
	if j := w.job; w.kind == toDeadLetter {
		j.DeadLetter(w.sub.graceCtx, w.record, done)
	} else {
		j.Retry(w.sub.graceCtx, w.record, j.tracker.RetryAt, done)
	}
}

func (w *write) sendAndWait(record []byte) error {
	result := make(chan error, 1)
	w.record = record
	w.send(func(err error) { result <- err })
	return <-result
}

// untilDone repeats the write until the broker confirms it, or the job is interrupted. failure is that
// of a try that has been made, or nil. It sends as much of the record as fits and, for a dead letter, at last none.
func (w *write) untilDone(failure error) writeResult {
	s, j, result := w.sub, w.job, stored
	done := s.repeatUntilDone(w.op.Doing, j.Lost(), func() (err error) {
		err, failure = failure, nil
		if err == nil {
			err = w.sendAndWait(j.tracker.Encode(deadletter.MaxRecordSize))
		}
		for errors.Is(err, driver.ErrTooLarge) && w.record != nil {
			shorter := attempt.ShorterRecord(&j.tracker.Record, w.record)
			if shorter == nil && w.kind == toRetry {
				result = noRoom
				return nil
			}
			err = w.sendAndWait(shorter)
		}
		return err
	}, "id", j.tracker.ID)
	if !done {
		return givenUp
	}
	if w.record == nil {
		s.log.Warn("the dead letter has no room for a record, and went without one", "id", j.tracker.ID)
	}
	return result
}
