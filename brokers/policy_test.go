package brokers_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/fake"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/retry"
)

const (
	day     = 24 * time.Hour
	partner = "profiles: {partner: {delays: [10s, 1m, 10m, 1h, 3d]}}\n"
)

var errTooMany = errors.New("POST partner: Status 429")

// script is a handler that returns its errors in turn, and the last for ever.
type script struct {
	*service
	errs  []error
	calls fake.Journal[time.Duration]
	infos fake.Journal[retry.Info]
}

func (s *service) run(config string, errs ...error) *script {
	r := &script{service: s, errs: errs}
	s.start(config, r.handle)
	s.publish("1")
	return r
}

func (r *script) handle(msg *message.Message) error {
	r.calls.Add(r.elapsed())
	r.infos.Add(retry.InfoFrom(msg.Context()))
	return r.errs[min(len(r.calls.List()), len(r.errs))-1]
}

func (r *script) waits() (waits []time.Duration) {
	calls := r.calls.List()
	for i := 1; i < len(calls); i++ {
		waits = append(waits, calls[i]-calls[i-1])
	}
	return waits
}

func (r *script) attempts() (numbers []int) {
	for _, info := range r.infos.List() {
		numbers = append(numbers, info.Attempt)
	}
	return numbers
}

func TestAScheduleIsKeptToTheWeek(t *testing.T) {
	inBubble(t, func(s *service) {
		r := s.run(billingWith("retry: {delays: [10s, 0s, 7d]}"), errDeclined)
		s.pass(8 * day)
		assert.Equal(s, []time.Duration{10 * time.Second, 0, 7 * day}, r.waits())
		assert.Equal(s, deadletter.ReasonExhausted, s.onlyLetter().Reason)
	})
}

func TestAProfileCountsItsOwnAttempts(t *testing.T) {
	for name, c := range map[string]struct {
		keys string
		err  error
	}{
		"by a mark": {"", retry.Using("partner", errTooMany)},
		"by a rule": {"rules: [{error: 'status 429', retry: partner}]", errTooMany},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(s *service) {
				r := s.run(partner+billingWith(c.keys), c.err, c.err, c.err, c.err, errDeclined)
				s.pass(day)
				second := time.Second
				assert.Equal(s, []time.Duration{10 * second, time.Minute, 10 * time.Minute, time.Hour, second, 2 * second, 4 * second, 8 * second}, r.waits())
				assert.Equal(s, []int{1, 2, 3, 4, 5, 6, 7, 8, 9}, r.attempts())
				assert.Equal(s, 8, slices.IndexFunc(r.infos.List(), func(i retry.Info) bool { return i.Last }))
				letter := s.onlyLetter()
				assert.Equal(s, 9, letter.Attempts)
				assert.Equal(s, map[string]int{"partner": 4}, letter.Tally.ByProfile)
				assert.Equal(s, "partner", letter.History[0].Profile)
			})
		})
	}
}

func TestAProfileEndsByItsOwnLimitAndARedriveStartsItAgain(t *testing.T) {
	inBubble(t, func(s *service) {
		r := s.run(partner+billingWith("retry: {max_attempts: 2}"), retry.Using("partner", errTooMany))
		s.pass(4 * day)
		assert.Equal(s, 6, s.onlyLetter().Attempts)
		assert.Equal(s, 5, slices.IndexFunc(r.infos.List(), func(i retry.Info) bool { return i.Last }))

		s.redriveAll()
		s.pass(4 * day)
		assert.Equal(s, []int{1, 2, 3, 4, 5, 6, 1, 2, 3, 4, 5, 6}, r.attempts())
	})
}

func TestAnUnknownProfileIsLoggedAndTheOwnPolicyApplies(t *testing.T) {
	inBubble(t, func(s *service) {
		s.run(partner+billingWith(""), retry.Using("partnr", errTooMany))
		s.pass(time.Minute)
		assert.Equal(s, 5, s.onlyLetter().Attempts)
		assert.Contains(s, s.log(), "profile=partnr")
	})
}

func TestAProfileHasItsOwnImmediateRetries(t *testing.T) {
	inBubble(t, func(s *service) {
		const config = "profiles: {lock: {max_attempts: 1, immediate_retries: 2}}\n"
		var payloads []string
		s.start(config+billingWith("rules: [{error: deadlock, retry: lock}]"), func(msg *message.Message) error {
			payloads, msg.Payload[0] = append(payloads, string(msg.Payload)), 'x'
			return errors.New("deadlock")
		})
		s.publish("1")
		assert.Equal(s, []string{"1", "1", "1"}, payloads)
		assert.Equal(s, 1, s.onlyLetter().Attempts)
	})
}

func TestTheFirstRuleThatMatchesStandsUnlessTheErrorHasAMark(t *testing.T) {
	const rules = "rules: [{error: SHIPPED, then: discard}, {error: currency, then: dead_letter}]"
	for text, c := range map[string]struct {
		mark   func(error) error
		calls  int
		reason deadletter.Reason
	}{
		"already shipped":            {calls: 1},
		"unknown currency":           {calls: 1, reason: deadletter.ReasonPermanent},
		"currency of what's shipped": {calls: 1},
		"anything else":              {calls: 5, reason: deadletter.ReasonExhausted},
		"shipped, but marked":        {mark: retry.Permanent, calls: 1, reason: deadletter.ReasonPermanent},
		"currency, but marked":       {mark: func(err error) error { return retry.After(err, 0) }, calls: 5, reason: deadletter.ReasonExhausted},
	} {
		t.Run(text, func(t *testing.T) {
			inBubble(t, func(s *service) {
				err := errors.New(text)
				if c.mark != nil {
					err = c.mark(err)
				}
				r := s.run(billingWith(rules), err)
				s.pass(time.Minute)
				assert.Len(s, r.calls.List(), c.calls)
				if c.reason == "" {
					assert.Empty(s, s.letters.List())
					assert.Contains(s, s.log(), "message discarded")
				} else {
					assert.Equal(s, c.reason, s.onlyLetter().Reason)
				}
			})
		})
	}
}

func TestADeferralSpendsNoAttempt(t *testing.T) {
	for _, ordering := range []string{"key", "strict"} {
		t.Run(ordering, func(t *testing.T) {
			inBubble(t, func(s *service) {
				later := retry.Defer(errDeclined, time.Hour)
				r := &script{service: s, errs: []error{later, later, errDeclined, later, errDeclined}}
				s.start(billingWith("retry: {max_attempts: 2}, ordering: "+ordering), r.handle)
				s.publish("a/1")
				s.pass(day)
				assert.Equal(s, []int{1, 1, 1, 2, 2}, r.attempts())
				assert.Equal(s, []time.Duration{time.Hour, time.Hour, time.Second, time.Hour}, r.waits())
				assert.Equal(s, deadletter.ReasonExhausted, s.onlyLetter().Reason)
			})
		})
	}
}

func TestDeferralsEnd(t *testing.T) {
	for keys, want := range map[string]time.Duration{"": day, "ordering: strict": day, "expires_after: 3d": 3 * day, "expires_after: 90m": 90 * time.Minute} {
		t.Run(keys, func(t *testing.T) {
			inBubble(t, func(s *service) {
				r := &script{service: s, errs: []error{retry.Defer(errDeclined, time.Hour)}}
				s.start(billingWith(keys), r.handle)
				s.publish("a/1")
				s.pass(want - time.Second)
				require.Empty(s, s.letters.List())
				s.pass(time.Second)
				letter := s.onlyLetter()
				assert.Equal(s, deadletter.ReasonExpired, letter.Reason)
				assert.Equal(s, "declined", letter.Error)
				assert.Zero(s, letter.Attempts)
			})
		})
	}
}

func TestDeferralsEndThoughTheProcessKeepsRestarting(t *testing.T) {
	for _, ordering := range []string{"key", "strict"} {
		t.Run(ordering, func(t *testing.T) {
			inBubble(t, func(s *service) {
				for i := range 5 {
					s.start(billingWith("ordering: "+ordering), func(*message.Message) error { return retry.Defer(errDeclined, time.Hour) })
					if i == 0 {
						s.publish("a/1")
					}
					s.pass(6*time.Hour + time.Minute)
					s.stop()
				}
				assert.Equal(s, deadletter.ReasonExpired, s.onlyLetter().Reason)
			})
		})
	}
}

func TestADeferralOfNoTimeDoesNotSpin(t *testing.T) {
	inBubble(t, func(s *service) {
		r := s.run(billingWith(""), retry.Defer(errDeclined, -time.Second))
		s.pass(time.Second)
		assert.Len(s, r.calls.List(), 5)
	})
}

func TestAMessageThatIsTooOldGetsNoCallUntilItIsRedriven(t *testing.T) {
	inBubble(t, func(s *service) {
		config := billingWith("expires_after: 5m")
		s.open(config)
		require.NoError(s, s.client.Prepare(s.Context()))
		s.publish("old")
		s.pass(4 * time.Minute)
		s.publish("young")
		s.pass(time.Minute)

		var called fake.Journal[string]
		s.start(config, func(msg *message.Message) error {
			called.Add(msg.UUID)
			return nil
		})
		s.pass(0)
		letter := s.onlyLetter()
		assert.Equal(s, deadletter.ReasonExpired, letter.Reason)
		assert.Zero(s, letter.Attempts)
		assert.Contains(s, letter.Error, "expires_after")
		assert.Equal(s, []string{"young"}, called.List())

		s.redriveAll()
		assert.Equal(s, []string{"young", "old"}, called.List())
	})
}

func TestARetryThatWouldComeTooLateExpiresOnTime(t *testing.T) {
	inBubble(t, func(s *service) {
		r := s.run(billingWith("expires_after: 5m, retry: {delays: [1m, 1d]}"), errDeclined)
		s.pass(5 * time.Minute)
		assert.Equal(s, []int{1, 2}, r.attempts())
		letter := s.onlyLetter()
		assert.Equal(s, deadletter.ReasonExpired, letter.Reason)
		assert.Equal(s, 2, letter.Attempts)
		assert.Equal(s, "declined", letter.Error)
	})
}

func TestInfoDescribesEachAttempt(t *testing.T) {
	inBubble(t, func(s *service) {
		r := s.run(billingWith("retry: {max_attempts: 2}"), errDeclined, errDeclined, nil)
		s.pass(time.Minute)
		id, at := s.onlyLetter().ID, s.began.UTC()
		s.redriveAll()
		infos := r.infos.List()
		infos[0].PublishedAt = infos[0].PublishedAt.UTC()
		assert.Equal(s, []retry.Info{
			{ID: id, Attempt: 1, PublishedAt: at},
			{ID: id, Attempt: 2, Last: true, PublishedAt: at, FirstFailedAt: at},
			{ID: id, Attempt: 1, PublishedAt: at, FirstFailedAt: at, Redrives: 1},
		}, infos)
	})
}

func TestWaitingForTheRateSpendsNoAttemptAndNoTimeout(t *testing.T) {
	inBubble(t, func(s *service) {
		r := &script{service: s, errs: []error{nil}}
		s.start(billingWith("rate_limit: 2/s, timeout: 100ms, retry: {max_attempts: 1}"), func(msg *message.Message) error {
			return errors.Join(r.handle(msg), msg.Context().Err())
		})
		s.publish(named(100, "")...)
		assert.GreaterOrEqual(s, *s.stats().Backlog, 100-1-16, "the rest are left to other processes")
		s.pass(time.Minute)
		assert.Equal(s, slices.Repeat([]time.Duration{time.Second / 2}, 99), r.waits())
		assert.Empty(s, s.letters.List())
	})
}

func TestAConsumerTakesNoMoreThanItCanStartWithinItsLease(t *testing.T) {
	for rate, held := range map[string]int{"6/m": 3, "1/h": 0} {
		t.Run(rate, func(t *testing.T) {
			inBubble(t, func(s *service) {
				r := &script{service: s, errs: []error{nil}}
				b := &fake.Broker{Backlog: make(chan *fake.Delivery, 100)}
				for _, name := range named(100, "") {
					b.Backlog <- &fake.Delivery{Name: name, Received: driver.Envelope{Key: "a"}}
				}
				s.drivers = append(s.drivers, b)
				s.start("brokers: {main: {url: 'fake://'}}\nconsumers: {billing: {topic: orders, lease: 30s, rate_limit: "+rate+"}}", r.handle)
				for range 4 {
					s.pass(75 * time.Second)
					assert.Equal(s, held, 100-len(r.calls.List())-len(b.Backlog))
				}
				assert.NoError(s, s.client.Health(s.Context()))
			})
		})
	}
}

func TestUnderARateLimitABusyKeyKeepsNoOtherOut(t *testing.T) {
	inBubble(t, func(s *service) {
		var handled fake.Journal[string]
		s.start(billingWith("rate_limit: 1/s, lease: 5s, ordering: strict, retry: {delays: [1h]}"), func(msg *message.Message) error {
			if strings.HasPrefix(msg.UUID, "bad/") {
				return errDeclined
			}
			handled.Add(msg.UUID)
			return nil
		})
		s.publish(append(named(50, "bad/"), "good/1")...)
		s.pass(15 * time.Second)
		assert.Equal(s, []string{"good/1"}, handled.List())
	})
}

func TestRetriesAndImmediateRetriesKeepToTheRate(t *testing.T) {
	inBubble(t, func(s *service) {
		r := s.run(billingWith("rate_limit: 1/m, timeout: 1s, retry: {max_attempts: 2, immediate_retries: 1}"), errDeclined)
		s.pass(time.Hour)
		require.Len(s, r.waits(), 3)
		for _, wait := range r.waits() {
			assert.InDelta(s, time.Minute, wait, float64(time.Millisecond))
		}
	})
}

func TestAStopDoesNotWaitForTheRate(t *testing.T) {
	inBubble(t, func(s *service) {
		s.start(billingWith("rate_limit: 6/m"), func(*message.Message) error { return nil })
		s.publish(named(10, "")...)
		s.stop()
		assert.Less(s, s.elapsed(), time.Second)
		s.open(billingWith(""))
		assert.Equal(s, 9, *s.stats().Backlog)
	})
}

func TestARedrivenMessageThatIsAlwaysDeferredExpiresAgain(t *testing.T) {
	inBubble(t, func(s *service) {
		s.run(billingWith("expires_after: 5m"), retry.Defer(errDeclined, time.Second))
		s.pass(6 * time.Minute)
		s.redriveAll()
		s.pass(4 * time.Minute)
		assert.Len(s, s.letters.List(), 1)
		s.pass(2 * time.Minute)
		assert.Len(s, s.letters.List(), 2)
	})
}

func TestAMessageFromTheFutureExpiresAfterItsFirstDeferral(t *testing.T) {
	inBubble(t, func(s *service) {
		first := time.Now().Add(-time.Hour)
		record := deadletter.Record{
			Version: 1, ID: deadletter.NewID(""), Topic: "orders", Consumer: "billing", FirstFailedAt: first, FailedAt: time.Now(), RetryAt: time.Now(),
			Tally: deadletter.Tally{DeferredSince: first}, Origin: deadletter.Origin{PublishedAt: time.Now().AddDate(100, 0, 0)},
		}
		d := &fake.Delivery{Name: "1", Received: driver.Envelope{Record: record.Encode(deadletter.MaxRecordSize)}}
		b := &fake.Broker{Backlog: make(chan *fake.Delivery, 1)}
		b.Backlog <- d
		s.drivers = append(s.drivers, b)
		s.start("brokers: {main: {url: 'fake://'}}\nconsumers: {billing: {topic: orders, expires_after: 5m}}",
			func(*message.Message) error { return retry.Defer(errDeclined, time.Second) })
		s.pass(time.Second)
		assert.Equal(s, []string{fake.DeadLettered}, d.Settled.List())
	})
}
