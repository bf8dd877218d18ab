package quarantine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/internal/wait"
)

const (
	// crashesToIsolate is two, because most that are running at a crash are bystanders.
	crashesToIsolate = 2
	// crashLimit counts crashes alone. It is two, because one may be a kill -9 that happened to fall then.
	crashLimit = 2
	// firstSoloTimeout is how long a suspect may keep the client to itself. It is eight
	// times as long after each crash that came too late, so that a message that
	// hangs stops nobody and one that is slow to kill is still caught.
	firstSoloTimeout = 30 * time.Second
	// longWait is how long a suspect may keep its key waiting for its trial to
	// begin, and its twins and other suspects waiting for it to end.
	longWait = 10 * time.Second
	// manyRedeliveries is the count from which a message never runs without its entry.
	manyRedeliveries = 5
)

// ErrCrashed is the failure of a message whose verdict is [DeadLetter].
var ErrCrashed = errors.New("the process died twice while it was handling this message and no other")

// Redelivery is a message that an earlier process may have been handling.
type Redelivery struct {
	// Fingerprint is the same at each delivery, and ID is the failure record's, if there is one.
	Fingerprint, ID string
	// Count is its [driver.Envelope.Redeliveries].
	Count   int
	Arrived time.Time
	Lost    <-chan struct{}
	// KeepsKey is set if no later message of its key may overtake it.
	KeepsKey bool
}

// Verdict is what is to become of a redelivery next.
type Verdict int

// The verdicts.
const (
	// Run means one attempt now, and then [Case.End].
	Run Verdict = iota
	// WaitWithoutKey means [Case.Wait] with its key given up, and then another [Case.Admit].
	WaitWithoutKey
	// WaitWithKey is the same, with its key kept.
	WaitWithKey
	// Requeue means no attempt, and a copy with a failure record, whose id tells it from its twins. The case is closed.
	Requeue
	// DeadLetter means no attempt, and [Case.Clear] once the dead letter is stored.
	DeadLetter
	// Interrupted means that it was lost, or the subscription is stopping: [Case.Abandon] follows.
	Interrupted
)

// Case follows one redelivery up to its attempt. It belongs to one goroutine at a time.
type Case struct {
	q   *Quarantine
	msg Redelivery

	past    pastCrashes
	suspect bool
	// others is set if another message was answering for the crashes of this one's fingerprint.
	others *charge
	// permits is where it has taken a permit from, or nil.
	permits chan struct{}
	// await is the wait that the last verdict asked for.
	await func()
	// end follows the attempt that was admitted.
	end func(interrupted bool)
}

// Open does no I/O.
func (q *Quarantine) Open(msg Redelivery) *Case { return &Case{q: q, msg: msg} }

// Admit takes the case one step on. It may wait for the crash log and for the gate.
func (c *Case) Admit() Verdict {
	if c.suspect {
		return c.admitSuspect()
	}
	lookedUp := c.lookUp()
	switch {
	case !lookedUp:
		return Interrupted
	case c.others != nil:
		return c.admitTwin()
	case len(c.past.all()) == 0:
		return c.admitUnsuspected()
	case len(c.past.alone) >= crashLimit:
		return DeadLetter
	default:
		c.q.cfg.Log.Warn("a message was running when a process died; it is a suspect, and waits for its trial",
			"id", c.id(), "crashes", len(c.past.all()), "wait", c.timeToTrial().Round(time.Second))
		return c.becomeSuspect()
	}
}

// Wait returns when the case can go on. If it is cut short, the message is interrupted.
func (c *Case) Wait() { c.await() }

// admitTwin keeps a message back while another answers for its crashes. There may be a
// whole window of twins, so they wait in the process only for a while.
func (c *Case) admitTwin() Verdict {
	limit := longWait - time.Since(c.others.since)
	switch {
	case c.msg.KeepsKey:
		limit = longWait
	case limit <= 0:
		return Requeue
	}
	c.await = func() {
		ctx, cancel := context.WithTimeout(c.q.cfg.Running, limit)
		defer cancel()
		wait.Event(ctx, c.others.closed, c.msg.Lost)
	}
	return WaitWithKey
}

func (c *Case) awaitTrialTime() { wait.SleepUnless(c.q.cfg.Running, c.timeToTrial(), c.msg.Lost) }

// awaitTurn waits until the trial may begin, and then for the suspects ahead.
func (c *Case) awaitTurn() {
	due := wait.SleepUnless(c.q.cfg.Running, c.timeToTrial(), c.msg.Lost)
	if !due {
		return
	}
	permits := c.q.groupPermits
	if c.past.callForIsolation() {
		permits = c.q.soloPermit
	}
	taken := wait.Event(c.q.cfg.Running, permits, c.msg.Lost)
	if taken {
		c.permits = permits
	}
}

// End closes the case after an attempt that the process has survived.
func (c *Case) End(interrupted bool) { c.end(interrupted) }

// Abandon closes the case of a message that goes back to the broker with no attempt.
func (c *Case) Abandon() { c.dismiss(false) }

// Clear takes a dead letter's crashes out of the crash log. It calls announce before any twin can run.
func (c *Case) Clear(announce func()) {
	c.q.logSurvival(c.msg.Fingerprint, c.past.all())
	announce()
	c.dismiss(true)
}

// lookUp reads the message's past crashes, and returns false if it is interrupted first.
func (c *Case) lookUp() bool {
	if c.msg.Count == 1 {
		return true // a first delivery is not logged
	}
	running := c.q.cfg.Running
	return c.q.cfg.RepeatUntilDone("read the suspect queue", c.msg.Lost, func() (err error) {
		c.past, c.others, err = c.q.crashLog.charge(running, c.msg.Fingerprint, c.msg.Arrived)
		if c.needsCrashLog() || errors.Is(err, errEntriesHidden) || running.Err() != nil {
			return err
		}
		return nil
	})
}

// needsCrashLog reports whether the message must wait while the log is out of order. Others
// go on: a broker that blocks writes may be waiting for this consumer to empty a queue.
func (c *Case) needsCrashLog() bool {
	return c.msg.Count >= manyRedeliveries && c.msg.Count != driver.Uncounted
}

// admitUnsuspected lets a redelivery that no crash is known of run at once.
func (c *Case) admitUnsuspected() Verdict {
	t := c.q.newTrial(c.msg, false)
	entered := t.enter()
	if !entered {
		return Interrupted
	}
	logged := t.beginIfPrompt()
	if !logged && c.needsCrashLog() {
		t.leave()
		return c.becomeSuspect()
	}
	c.end = func(interrupted bool) {
		t.leave()
		switch {
		case !logged:
		case interrupted:
			t.end() // the next process to get the message must find the entry
		default:
			c.q.cfg.Background.Go(func() { t.end() })
		}
	}
	return Run
}

func (c *Case) becomeSuspect() Verdict {
	c.suspect = true
	c.q.addSuspect()
	return c.admitSuspect()
}

func (c *Case) admitSuspect() Verdict {
	switch {
	case c.permits != nil:
		return c.beginTrial()
	case c.timeToTrial() > longWait && !c.msg.KeepsKey:
		c.await = c.awaitTrialTime
		return WaitWithoutKey
	default:
		c.await = c.awaitTurn
		return WaitWithKey
	}
}

// timeToTrial keeps a suspect back until this process has outlived those that it
// is blamed for. If something else kills them, such as a failing liveness check, this
// one dies meanwhile, and no message is to blame.
func (c *Case) timeToTrial() time.Duration {
	return max(c.past.lifetime-c.q.cfg.Process.uptime(), 0)
}

func (c *Case) beginTrial() Verdict {
	t := c.q.newTrial(c.msg, c.past.callForIsolation())
	begun := t.enterAndBegin(firstSoloTimeout << min(3*len(c.past.joined), 9))
	if !begun {
		return Interrupted
	}
	stopTimer := func() bool { return false }
	if t.alone {
		c.q.cfg.Log.Warn("running a message alone, since it was in flight when processes died", "id", c.id(), "crashes_alone", len(c.past.alone))
		wait.Signal(c.q.soloPermit)
		c.permits = nil
	} else {
		stopTimer = time.AfterFunc(longWait, func() { wait.Signal(c.q.groupPermits) }).Stop
	}
	c.end = func(interrupted bool) {
		if interrupted {
			t.end()
		} else {
			t.end(c.past.all()...)
		}
		// Others stay out until the survival is logged, since the next may kill the process.
		t.leave()
		stopTimer()
		c.dismiss(!interrupted)
	}
	return Run
}

// dismiss is told whether the message has answered for its crashes, if it had any.
func (c *Case) dismiss(answered bool) {
	if len(c.past.all()) > 0 {
		c.q.crashLog.discharge(c.msg.Fingerprint, answered)
	}
	if c.suspect {
		c.q.removeSuspect(c.permits, answered)
	}
	c.past, c.suspect, c.permits = pastCrashes{}, false, nil
}

// id names the message in the log.
func (c *Case) id() string { return cmp.Or(c.msg.ID, c.msg.Fingerprint) }
