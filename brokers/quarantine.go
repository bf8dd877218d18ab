package brokers

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/wait"
)

// A redelivery may follow a crash or a clean stop, and brokers do not say which.
// So it runs at full speed, with a note in the crash log, and only a note that no
// survival follows makes a suspect. Each further crash narrows the company that
// a suspect keeps: first a few other suspects, and then nobody.

const (
	// crashesToIsolate is two, because most that are running at a crash are bystanders.
	crashesToIsolate = 2
	// crashesToConvict is two, because one may be a kill -9 that happened to fall then.
	crashesToConvict = 2
	// firstSoloTimeout is how long a suspect may keep the client to itself. It is eight
	// times as long after each crash that came too late, so that a message that
	// hangs stops nobody and one that is slow to kill is still caught.
	firstSoloTimeout = 30 * time.Second
)

var errCrashed = errors.New("the process died twice while it was handling this message and no other")

func (s *subscription) tryRedelivered(j *job) outcome {
	if j.suspicion != nil {
		return s.trySuspect(j)
	}
	id := fingerprint(j)
	var past pastCrashes
	// A first delivery is not noted, so a first redelivery has nothing to look up.
	if j.envelope.Redeliveries > 1 {
		read := s.repeat("read the suspect queue", j.Lost(), func() (err error) {
			past, err = s.crashLog.crashesOf(s.running, id, j.arrived)
			return err
		})
		if !read {
			return interrupted
		}
	}

	switch {
	case len(past.all()) == 0:
		return s.tryWatched(j, id)
	case len(past.alone) >= crashesToConvict:
		s.condemn(j, errCrashed, deadletter.ReasonCrashed)
		j.afterDeadLetter = func() { s.closeTrials(id, past.all()) }
		return failed
	default:
		s.suspects.enter(j, &suspicion{id: id, past: past})
		s.schedule.park()
		s.errands.Go(func() { s.awaitTrial(j) })
		return deferred
	}
}

// tryWatched is for a redelivery that no crash is known of. It goes on without
// its note if need be: a broker that blocks writes may be waiting for this
// consumer to empty a queue.
func (s *subscription) tryWatched(j *job, id string) outcome {
	t := s.newTrial(id, false)
	if !t.enter(j) {
		return interrupted
	}
	noted := t.beginIfPrompt()
	result := s.try(j)
	t.leave()
	j.envelope.Redeliveries = 0
	switch {
	case !noted:
	case result == interrupted:
		t.end() // the next process to get the message must find the note
	default:
		s.errands.Go(func() { t.end() })
	}
	return result
}

// awaitTrial holds a suspect back until this process has outlived those that it
// is blamed for. If something else kills them, such as a failing probe, this one
// dies meanwhile, and no message is to blame.
func (s *subscription) awaitTrial(j *job) {
	defer s.schedule.unpark(j) // if a wait is cut short, a worker finds j interrupted
	past := j.suspicion.past
	delay := max(past.lifetime-s.client.uptime(), 0)
	s.log.Warn("a message was running when a process died; it is a suspect, and waits for its trial",
		"crashes", len(past.all()), "wait", delay.Round(time.Second))
	if s.sleep(delay, j.Lost()) && !past.callForIsolation() {
		j.suspicion.hasPermit = await(s.running, j.Lost(), s.suspects.permits)
	}
}

func (s *subscription) trySuspect(j *job) (result outcome) {
	past := j.suspicion.past
	t := s.newTrial(j.suspicion.id, past.callForIsolation())
	defer func() { s.suspects.leave(j, result != interrupted) }()
	if !t.enterAndBegin(j, firstSoloTimeout<<min(3*len(past.joined), 9)) {
		return interrupted
	}
	if past.callForIsolation() {
		s.log.Warn("running a message alone, since it was in flight when processes died", "crashes_alone", len(past.alone))
	}
	result = s.try(j)
	j.envelope.Redeliveries = 0
	// Others stay out until the survival is noted, since the next may kill the process.
	defer t.leave()
	if result == interrupted {
		t.end()
	} else {
		t.end(past.all()...)
	}
	return result
}

// suspicion is what is known against a job.
type suspicion struct {
	id        string
	past      pastCrashes
	hasPermit bool
}

// suspects are the jobs of a subscription that await a trial or are in one.
type suspects struct {
	// permits bounds the suspects that run beside others. Each that survives gives
	// back two, so they are cleared in groups that double.
	permits chan struct{}

	mu    sync.Mutex
	count int
}

func (s *suspects) enter(j *job, against *suspicion) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.count == 0 {
		for len(s.permits) > 0 {
			<-s.permits
		}
		wait.Signal(s.permits)
	}
	s.count++
	j.suspicion, j.cleared = against, true
}

// leave does nothing for a job that is no suspect.
func (s *suspects) leave(j *job, survived bool) {
	if j.suspicion == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if j.suspicion.hasPermit {
		wait.Signal(s.permits)
		if survived {
			wait.Signal(s.permits)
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

// fingerprint recognises a message when it is delivered again.
func fingerprint(j *job) string {
	identity, _ := j.Origin()
	if identity == "" {
		identity = fmt.Sprintf("%x", digest(j.Original(), string(j.envelope.Record)))
	}
	return deadletter.NewID(identity)
}
