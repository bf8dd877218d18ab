package brokertest

import (
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"

	"github.com/mulligan/mulligan/retry"
)

// G3, waiting blocks nothing.
var waitingChecks = []check{
	shortWaitOvertakesALongOne,
	delaysGrowToTheirCap,
	delayPastTheLimitIsRefusedOrCapped,
}

// A short wait that stood behind the long one would be five seconds late, far
// past its bound. Neither is a whole number of seconds, so rounding down shows.
func shortWaitOvertakesALongOne(s *scenario) {
	const long, short = 7500 * time.Millisecond, 2500 * time.Millisecond
	s.setPolicy(2, short)
	s.consumer.Concurrency = 1
	meter := s.meterScheduling()
	s.start(func(msg *message.Message) error {
		switch {
		case attemptOf(msg) > 1:
			return nil
		case msg.UUID == "long":
			return retry.After(errDeclined, long)
		default:
			return errDeclined
		}
	})
	s.publish(order("long"))
	s.await(retried, "long", 1)
	s.publish(order("short"))

	s.assertWaited(meter, "short", 1, short)
	s.assertWaited(meter, "long", 1, long)
	assert.Empty(s, s.all(deadLettered).ids())
}

func delaysGrowToTheirCap(s *scenario) {
	s.setPolicy(4, time.Second)
	s.consumer.Retry.Multiplier, s.consumer.Retry.MaxDelay = new(2.5), new(3*time.Second)
	meter := s.meterScheduling()
	s.start(fail)
	s.publish(order("1"))

	for i, delay := range []time.Duration{time.Second, 2500 * time.Millisecond, 3 * time.Second} {
		s.assertWaited(meter, "1", i+1, delay)
	}
}

// assertWaited checks the delay after a failed attempt. A retry is never early, with no
// allowance at all. From its lateness, the time in which the process could not run is taken off.
func (s *scenario) assertWaited(meter *schedulingMeter, id string, attempt int, delay time.Duration) {
	s.Helper()
	from, to := s.await(failed, id, attempt).At, s.await(called, id, attempt+1).At
	assert.GreaterOrEqual(s, to.Sub(from), delay, "the retry of %q after attempt %d is early", id, attempt)

	if step := s.target.DelayStep; step > 0 {
		delay = (delay + step - 1).Truncate(step)
	}
	descheduled := meter.between(from, to)
	assert.LessOrEqual(s, to.Sub(from)-descheduled, delay+delay/2+500*time.Millisecond+s.target.ReceiveLag,
		"the retry of %q after attempt %d is late, even with the %v taken off in which the process could not run", id, attempt, descheduled)
}

func delayPastTheLimitIsRefusedOrCapped(s *scenario) {
	s.start(func(*message.Message) error { return retry.After(errDeclined, 2*retry.DelayLimit) })
	s.publish(order("1"))

	record := s.await(retried, "1", 1).Record
	assert.WithinDuration(s, record.FailedAt.Add(retry.DelayLimit), record.RetryAt, time.Millisecond)
	s.awaitLog("level=WARN", "capped")
	s.waitQuietPeriod()
	assert.Equal(s, []int{1}, s.all(called).attempts())

	s.consumer.Retry.MaxDelay = new(retry.DelayLimit + time.Second)
	_, err := s.tryOpen(s.config())
	assert.ErrorContains(s, err, "max_delay")
}

// schedulingMeter measures how long the machine kept this process from running, so
// that a bound on lateness tests the driver and not the load beside it. It
// sleeps briefly again and again, and counts as a gap all by which a sleep clearly overruns.
type schedulingMeter struct {
	mu   sync.Mutex
	gaps []gap
}

type gap struct{ from, to time.Time }

// meterScheduling measures until the test ends.
func (s *scenario) meterScheduling() *schedulingMeter {
	const interval, slack = 10 * time.Millisecond, 5 * time.Millisecond
	m := &schedulingMeter{}
	var measuring sync.WaitGroup
	measuring.Go(func() {
		for last := time.Now(); s.Context().Err() == nil; {
			time.Sleep(interval)
			now := time.Now()
			if due := last.Add(interval + slack); now.After(due) {
				m.mu.Lock()
				m.gaps = append(m.gaps, gap{due, now})
				m.mu.Unlock()
			}
			last = now
		}
	})
	s.Cleanup(measuring.Wait)
	return m
}

// between adds up the gaps that touch a span of time.
func (m *schedulingMeter) between(from, to time.Time) (total time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, g := range m.gaps {
		if g.to.After(from) && g.from.Before(to) {
			total += g.to.Sub(g.from)
		}
	}
	return total
}
