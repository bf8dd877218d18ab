package brokers

import (
	"fmt"
	"slices"
	"sync"
	"time"
)

// A consumer pauses when, of the latest outageWindow results, outageFailures or
// more are failures of different messages, and at most outageSuccesses are not.
const (
	outageWindow    = 20
	outageFailures  = 15
	outageSuccesses = 2
)

// outage pauses a consumer while nearly everything fails, and excuses the
// failures that may not be the message's fault.
type outage struct {
	sub      *subscription
	maxPause time.Duration

	mu       sync.Mutex
	evidence evidence
	// lastSuccess is when the latest attempt that succeeded began.
	lastSuccess time.Time
	// recent holds the id of each failure, and "" for each success, latest last.
	recent []string
	// pause is nil while the consumer runs.
	pause *pause
	// resumed is when the last pause ended, and searchFrom when it was to search.
	resumed, searchFrom time.Time
	// expired is set from the end of max_pause until the next success.
	expired bool
}

// admit reports whether j may run now, for which it may wait. If not, it returns
// what has become of j.
func (o *outage) admit(j *job) (_ outcome, admitted bool) {
	o.mu.Lock()
	pause, lastSuccess := o.pause, o.lastSuccess
	o.mu.Unlock()
	if pause == nil {
		return handled, true
	}
	return pause.admit(j, j.failedLately(lastSuccess))
}

// circumstances are what was known when an attempt began.
type circumstances struct {
	began time.Time
	// failingSince is zero for a message that has not failed in this round.
	failingSince time.Time
	// overtaken is set if any message has succeeded since then, and othersSucceed
	// if enough have to show that a further failure is this one's own.
	overtaken, othersSucceed bool
	probe                    bool
}

func (o *outage) begin(j *job, probe bool) circumstances {
	c := circumstances{began: time.Now(), failingSince: j.failingSince(), probe: probe}
	o.mu.Lock()
	defer o.mu.Unlock()
	c.overtaken = !c.failingSince.IsZero() && o.lastSuccess.After(c.failingSince)
	c.othersSucceed = c.overtaken && o.evidence.othersSucceedSince(c.failingSince)
	return c
}

func (o *outage) succeeded(c circumstances) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if c.began.After(o.lastSuccess) {
		o.lastSuccess = c.began
	}
	o.expired = false
	o.evidence.succeeded(c.began)
	o.remember("")
	if o.pause != nil {
		o.sub.log.Info("resuming: a message has succeeded", "paused_for", time.Since(o.pause.began).Round(time.Millisecond))
		o.resume()
	}
}

// failed enters a failure that is not permanent, and reports whether it is
// excused: whether the message keeps the attempt.
func (o *outage) failed(j *job, c circumstances, lastAttempt bool) (excused bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.expired {
		return false
	}
	// Redriven letters, and messages that are known to be bad, say nothing of an outage.
	if id := j.account.ID; !c.othersSucceed && j.account.Redrives == 0 {
		o.evidence.failed(id)
		if o.pause == nil && !c.overtaken && !slices.Contains(o.recent, id) {
			o.remember(id)
			o.pauseIfAllFail()
		}
	}
	overdue := !c.failingSince.IsZero() && time.Since(c.failingSince) >= o.maxPause
	return c.probe || o.pause != nil || lastAttempt && !c.othersSucceed && !overdue
}

func (o *outage) remember(result string) {
	if len(o.recent) == outageWindow {
		o.recent = slices.Delete(o.recent, 0, 1)
	}
	o.recent = append(o.recent, result)
}

func (o *outage) pauseIfAllFail() {
	failures, successes := 0, 0
	for _, result := range slices.Backward(o.recent) {
		if result != "" {
			failures++
		} else if successes++; successes > outageSuccesses {
			break
		}
	}
	if failures < outageFailures {
		return
	}
	pause := newPause(o.sub)
	o.pause = pause
	o.sub.log.Warn("pausing: nearly every message is failing, as in a downstream outage", "max_pause", o.maxPause)
	if time.Since(o.resumed) >= searchAfter {
		o.searchFrom = pause.began.Add(searchAfter)
	}
	from := o.searchFrom
	o.sub.errands.Go(func() { pause.search(from) })
	o.sub.errands.Go(func() {
		if pause.probe(o.maxPause) {
			o.expire(pause)
		}
	})
}

func (o *outage) resume() {
	close(o.pause.ended)
	o.pause, o.recent, o.resumed = nil, o.recent[:0], time.Now()
}

func (o *outage) expire(pause *pause) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.pause == pause {
		o.sub.log.Warn("resuming: max_pause has passed, so messages that fail will be dead-lettered", "max_pause", o.maxPause)
		o.expired = true
		o.resume()
	}
}

func (o *outage) err() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.pause == nil {
		return nil
	}
	return fmt.Errorf("%w since %s: nearly every message is failing", ErrPaused, o.pause.began.UTC().Format(time.RFC3339))
}
