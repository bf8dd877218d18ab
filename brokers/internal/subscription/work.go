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

func (s *Subscription) startWorker(slot *atomic.Pointer[call]) {
	s.workers.Go(func() { s.work(&worker{slot: slot}) })
}

// work returns when the schedule is drained, or w has been replaced.
func (s *Subscription) work(w *worker) {
	for j := range s.schedule.ready {
		j.worker = w
		result := s.admitAndAttempt(j)
		switch result {
		case handled, discarded:
			s.acknowledge(j)
		case toRetry:
			s.writeInBackground(j, s.scheduleRetry)
		case toDeadLetter:
			s.writeInBackground(j, s.deadLetter)
		case interrupted:
			s.release(j)
		case waiting:
		}
		if w.replaced {
			return
		}
	}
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

// writeInBackground frees j's worker and, unless j keeps it, its key.
func (s *Subscription) writeInBackground(j *job, write func(*job)) {
	if s.keepsKey(j) {
		s.schedule.park(j)
		s.background.Go(func() { write(j) })
		return
	}
	s.schedule.stepAside(j)
	s.writers.run(func(leave func()) {
		j.leavePool = leave
		write(j)
	})
}

// waitInBackground frees j's worker and, unless keepKey is set, its key. When wait
// returns, j gets a worker again, which finds it interrupted if the wait was cut short.
func (s *Subscription) waitInBackground(j *job, keepKey bool, wait func()) outcome {
	if keepKey {
		s.schedule.park(j)
	} else {
		s.schedule.stepAside(j)
	}
	s.background.Go(func() {
		wait()
		s.schedule.resume(j)
	})
	return waiting
}
