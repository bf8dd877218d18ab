package brokers

import (
	"errors"
	"fmt"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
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
	// suspectPatience is how long a suspect may keep its key waiting for its trial to
	// begin, and other suspects waiting for it to end.
	suspectPatience = 10 * time.Second
	// manyRedeliveries is the count from which a message never runs without its note.
	manyRedeliveries = 5
)

var errCrashed = errors.New("the process died twice while it was handling this message and no other")

func (s *subscription) tryRedelivered(j *job) outcome {
	if j.suspicion != nil {
		return s.trySuspect(j)
	}
	id := fingerprint(j)
	past, ok := s.lookUp(j, id)
	switch {
	case !ok:
		return interrupted
	case len(past.all()) == 0:
		return s.tryWatched(j, id)
	case len(past.alone) >= crashesToConvict:
		s.condemn(j, errCrashed, deadletter.ReasonCrashed)
		j.afterDeadLetter = func() { s.closeTrials(id, past.all()) }
		return failed
	default:
		s.log.Warn("a message was running when a process died; it is a suspect, and waits for its trial",
			"id", j.letterID(id), "crashes", len(past.all()), "wait", s.timeToTrial(past).Round(time.Second))
		s.suspects.enter(j, &suspicion{id: id, past: past})
		return s.trySuspect(j)
	}
}

// needsCrashLog reports whether j must wait while the log is out of order. Others go
// on: a broker that blocks writes may be waiting for this consumer to empty a queue.
func (j *job) needsCrashLog() bool {
	return j.envelope.Redeliveries >= manyRedeliveries && j.envelope.Redeliveries != driver.Uncounted
}

// lookUp returns false if j is interrupted first.
func (s *subscription) lookUp(j *job, id string) (past pastCrashes, ok bool) {
	if j.envelope.Redeliveries == 1 {
		return past, true // a first delivery is not noted
	}
	ok = s.repeat("read the suspect queue", j.Lost(), func() (err error) {
		past, err = s.crashLog.crashesOf(s.running, id, j.arrived)
		if j.needsCrashLog() || errors.Is(err, errNotesHidden) || s.running.Err() != nil {
			return err
		}
		return nil
	})
	return past, ok
}

// tryWatched is for a redelivery that no crash is known of.
func (s *subscription) tryWatched(j *job, id string) outcome {
	t := s.newTrial(id, false)
	if !t.enter(j) {
		return interrupted
	}
	noted := t.beginIfPrompt()
	if !noted && j.needsCrashLog() {
		t.leave()
		s.suspects.enter(j, &suspicion{id: id})
		return s.trySuspect(j)
	}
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

// timeToTrial holds a suspect back until this process has outlived those that it
// is blamed for. If something else kills them, such as a failing probe, this one
// dies meanwhile, and no message is to blame.
func (s *subscription) timeToTrial(past pastCrashes) time.Duration {
	return max(past.lifetime-s.client.uptime(), 0)
}

// trySuspect takes j one step towards its trial. If a wait is cut short, a worker finds j interrupted.
func (s *subscription) trySuspect(j *job) outcome {
	if j.suspicion.permits != nil {
		return s.holdTrial(j)
	}
	delay := s.timeToTrial(j.suspicion.past)
	if _, keepsKey := s.holder(j); delay > suspectPatience && !keepsKey {
		s.schedule.stepAside(j)
		s.errands.Go(func() {
			s.sleep(delay, j.Lost())
			s.schedule.resume(j)
		})
		return deferred
	}
	s.schedule.park()
	s.errands.Go(func() {
		if permits := s.suspects.permitsFor(j.suspicion.past); s.sleep(delay, j.Lost()) && await(s.running, j.Lost(), permits) {
			j.suspicion.permits = permits
		}
		s.schedule.unpark(j)
	})
	return deferred
}

func (s *subscription) holdTrial(j *job) (result outcome) {
	past := j.suspicion.past
	t := s.newTrial(j.suspicion.id, past.callForIsolation())
	defer func() { s.dismiss(j, result != interrupted) }()
	if !t.enterAndBegin(j, firstSoloTimeout<<min(3*len(past.joined), 9)) {
		return interrupted
	}
	if t.alone {
		s.log.Warn("running a message alone, since it was in flight when processes died", "id", j.letterID(j.suspicion.id), "crashes_alone", len(past.alone))
		wait.Signal(s.suspects.gate)
		j.suspicion.permits = nil
	} else {
		slow := time.AfterFunc(suspectPatience, func() { wait.Signal(s.suspects.company) })
		defer slow.Stop()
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

// dismiss does nothing for a job that is no suspect.
func (s *subscription) dismiss(j *job, survived bool) {
	if j.suspicion == nil {
		return
	}
	if !survived {
		s.crashLog.outdated.Store(true) // j may come back here
	}
	s.suspects.leave(j, survived)
}

// letterID names j in the log, by its record if it has one.
func (j *job) letterID(fingerprint string) string {
	if j.hasRecord() {
		return j.account.ID
	}
	return fingerprint
}

// fingerprint recognises a message when it is delivered again.
func fingerprint(j *job) string {
	identity, _ := j.Origin()
	if identity == "" {
		identity = fmt.Sprintf("%x", digest(j.Original(), string(j.envelope.Record)))
	}
	return deadletter.NewID(identity)
}
