package subscription

import (
	"sync/atomic"
)

// outcome is how a job's turn on a worker ended.
type outcome int

const (
	handled outcome = iota
	// discarded: it has failed, and is to be acknowledged all the same.
	discarded
	// toRetry and toDeadLetter: its tracker has what must be written to the broker.
	toRetry
	toDeadLetter
	// interrupted: it must go back to the broker untouched.
	interrupted
	// waiting: it has left its worker, with no attempt made.
	waiting
)

// worker runs one job at a time.
type worker struct {
	// slot shows its call to the watch for stalls.
	slot *atomic.Pointer[call]
	// replaced is set once another worker has the slot.
	replaced bool
}

// addWorker is for the schedule, which never has more workers than there are slots.
func (s *Subscription) addWorker() {
	s.workers.Go(func() { s.work(&worker{slot: <-s.freeSlots}) })
}

// replaceWorker starts a worker in the place of one whose call goes on without it.
func (s *Subscription) replaceWorker(old *worker) {
	old.slot.Store(nil)
	s.workers.Go(func() { s.work(&worker{slot: old.slot}) })
}

// work returns when the schedule is drained or idle, or w has been replaced.
func (s *Subscription) work(w *worker) {
	for j := <-s.schedule.ready; j != nil; j = <-s.schedule.ready {
		j.worker = w
		result := s.admitAndAttempt(j)
		switch result {
		case handled, discarded:
			s.acknowledge(j)
		case toRetry:
			s.scheduleRetry(j)
		case toDeadLetter:
			s.deadLetter(j)
		case interrupted:
			s.release(j)
		case waiting:
		}
		if w.replaced {
			return
		}
	}
	s.freeSlots <- w.slot
}

func (s *Subscription) acknowledge(j *job) {
	if j.isCanary() {
		s.sendReceipt(j.tracker.Record, true)
	}
	j.Ack()
	s.schedule.finish(j)
}

func (s *Subscription) release(j *job) {
	if j.crashCase != nil {
		j.crashCase.Abandon()
	}
	j.Release()
	s.schedule.finish(j)
}

// leaveWorker frees j's worker and, unless keepKey is set, its key.
func (s *Subscription) leaveWorker(j *job, keepKey bool) {
	if keepKey {
		s.schedule.park(j)
	} else {
		s.schedule.stepAside(j)
	}
}

// waitInBackground frees j's worker and, unless keepKey is set, its key. When wait
// returns, j gets a worker again, which finds it interrupted if the wait was cut short.
func (s *Subscription) waitInBackground(j *job, keepKey bool, wait func()) outcome {
	s.leaveWorker(j, keepKey)
	s.background.Go(func() {
		wait()
		s.schedule.resume(j)
	})
	return waiting
}
