package brokers

import (
	"sync"

	"github.com/mulligan/mulligan/internal/wait"
)

// suspicion is what is known against a job.
type suspicion struct {
	id   string
	past pastCrashes
	// permits is where the job has taken a permit from, or nil.
	permits chan struct{}
}

// suspects are the jobs of a subscription that await a trial or are in one.
type suspects struct {
	// company has the permits to run beside others. Each suspect that survives gives
	// back two, so they are cleared in groups that double.
	company chan struct{}
	// gate has the one permit to wait at the client's gate, which takes a worker.
	gate chan struct{}

	mu    sync.Mutex
	count int
}

func (s *suspects) permitsFor(past pastCrashes) chan struct{} {
	if past.callForIsolation() {
		return s.gate
	}
	return s.company
}

func (s *suspects) enter(j *job, against *suspicion) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.count == 0 {
		for len(s.company) > 0 {
			<-s.company
		}
		wait.Signal(s.company)
		wait.Signal(s.gate)
	}
	s.count++
	j.suspicion, j.cleared = against, true
}

func (s *suspects) leave(j *job, survived bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if permits := j.suspicion.permits; permits != nil {
		wait.Signal(permits)
		if survived {
			wait.Signal(permits)
		}
	}
	s.count--
	j.suspicion = nil
}

func (s *suspects) len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.count
}
