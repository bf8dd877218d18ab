package brokers

import (
	"sync/atomic"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/internal/attempt"
)

// job is a delivery on its way through a subscription. It belongs to one
// goroutine at a time.
type job struct {
	driver.Delivery
	envelope driver.Envelope
	arrived  time.Time
	// account is nil for a message that has no record and has not failed, so
	// that a healthy message pays for none.
	account *attempt.Account
	// recorded is the count of attempts in the record that came with the message.
	recorded int
	// afterDeadLetter, if set, is called once the dead letter is confirmed.
	afterDeadLetter func()
	// leaveCrew is set while the job has a place among the writers.
	leaveCrew func()
	// suspicion is set while the job awaits a trial for a crash, or is in one.
	suspicion *suspicion
	// cleared lets the next attempt pass an outage's pause, and probe makes it one of its probes.
	cleared, probe bool
	// slot is that of the worker that has the job.
	slot *atomic.Pointer[call]
	// next is the job that waits behind this one for the same key.
	next *job
}

// attempt returns the number of the next attempt.
func (j *job) attempt() int {
	if j.account == nil {
		return 1 + j.envelope.Spent
	}
	return 1 + j.envelope.Spent + j.account.Attempts
}

// hasRecord reports whether the message has failed for this consumer, in any round.
func (j *job) hasRecord() bool {
	return j.account != nil && (j.account.ID != "" || j.account.Redrives > 0)
}

// failingSince is when j first failed since its last redrive, or zero.
func (j *job) failingSince() time.Time {
	if j.envelope.Spent > 0 && !j.envelope.FirstDelivered.IsZero() {
		return j.envelope.FirstDelivered
	}
	if j.account == nil {
		return time.Time{}
	}
	return j.account.FailingSince()
}

// stall gives j's place among the writers to another, since j is going to wait.
func (j *job) stall() {
	if leave := j.leaveCrew; leave != nil {
		j.leaveCrew = nil
		leave()
	}
}

func (j *job) isLost() bool { return isClosed(j.Lost()) }
