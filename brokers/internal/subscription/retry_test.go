package subscription_test

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/fake"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/retry"
)

func roomFor(bytes int) func(context.Context, []byte) error {
	return func(_ context.Context, record []byte) error {
		if len(record) > bytes {
			return driver.ErrTooLarge
		}
		return nil
	}
}

func TestAnAttemptCountsTheRecordAndTheBroker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fresh := &fake.Delivery{Name: "fresh"}
		recorded := &fake.Delivery{Name: "recorded", Received: waiting(1, 0)}
		both := &fake.Delivery{Name: "both", Received: waiting(1, 0)}
		both.Received.Spent = 1
		last := &fake.Delivery{Name: "last", Received: driver.Envelope{Last: true}}
		(&service{handle: fail}).start(t).deliver(fresh, recorded, both, last)

		assertSettled(t, fake.Retried, fresh, recorded)
		assertSettled(t, fake.DeadLettered, both, last)
		for d, want := range map[*fake.Delivery]int{fresh: 1, recorded: 2, both: 3, last: 1} {
			assert.Equal(t, want, lastRecord(t, d).Attempts, d.Name)
		}
		assert.Equal(t, 2*time.Second, time.Until(recorded.Due))
	})
}

func TestADeadLetterWithNoRoomGetsSmallerRecordsDownToNone(t *testing.T) {
	for room, wantWrites := range map[int]int{8192: 1, 1024: 2, 400: 3, 0: 4} {
		synctest.Test(t, func(t *testing.T) {
			d := &fake.Delivery{OnWrite: roomFor(room)}
			s := &service{handle: func(*message.Message) error { return retry.Permanent(errors.New(strings.Repeat("e", 3000))) }}
			s.start(t).deliver(d)

			assertSettled(t, fake.DeadLettered, d)
			offered := d.Offered.List()
			require.Len(t, offered, wantWrites)
			if room == 0 {
				assert.Nil(t, offered[3])
				assert.Contains(t, s.log(), "went without one")
			} else {
				assert.Equal(t, deadletter.ReasonPermanent, lastRecord(t, d).Reason)
			}
		})
	}
}

func TestARetryWithNoRoomWaitsInTheProcessAndHoldsNoWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls fake.Journal[time.Duration]
		start := time.Now()
		s := &service{consumer: brokers.ConsumerConfig{Concurrency: 1}, handle: func(msg *message.Message) error {
			if msg.UUID != "full" {
				return nil
			}
			calls.Add(time.Since(start))
			return fake.ErrBoom
		}}
		full := &fake.Delivery{Name: "full", OnWrite: roomFor(0), Received: driver.Envelope{Key: "k"}}
		next := &fake.Delivery{Name: "next", Received: driver.Envelope{Key: "k"}}
		s.start(t).deliver(full, next)
		assertSettled(t, fake.Acked, next)

		pass(time.Hour)
		assertSettled(t, fake.DeadLettered, full)
		assert.Equal(t, []time.Duration{0, time.Second, 3 * time.Second}, calls.List())
	})
}

func TestAFailingWriteHoldsNoWorkerAndShowsInHealth(t *testing.T) {
	for how, failure := range map[string]error{fake.Retried: fake.ErrBoom, fake.DeadLettered: retry.Permanent(fake.ErrBoom)} {
		synctest.Test(t, func(t *testing.T) {
			var mended atomic.Bool
			var hooks atomic.Int64
			count := func(context.Context, deadletter.Letter) { hooks.Add(1) }
			stuck := &fake.Delivery{Name: "stuck", OnWrite: func(context.Context, []byte) error {
				if mended.Load() {
					return nil
				}
				return errors.New("no such queue")
			}}
			healthy := &fake.Delivery{Name: "healthy"}
			s := &service{consumer: brokers.ConsumerConfig{Concurrency: 1}, handle: func(msg *message.Message) error {
				return map[string]error{"stuck": failure}[msg.UUID]
			}}
			s.start(t, brokers.OnRetry(count), brokers.OnDeadLetter(count)).deliver(stuck, healthy)
			assertSettled(t, fake.Acked, healthy)

			pass(time.Minute)
			assert.Empty(t, stuck.Settled.List())
			assert.Zero(t, hooks.Load())
			assert.InDelta(t, 18, len(stuck.Offered.List()), 5, "the writes back off to about 5 s")
			assert.Regexp(t, `^consumer billing: cannot write a (retry|dead letter): no such queue$`, s.client.Health(t.Context()))
			assert.Contains(t, s.log(), "no such queue")

			mended.Store(true)
			pass(5 * time.Second)
			assertSettled(t, how, stuck)
			assert.NoError(t, s.client.Health(t.Context()))
			assert.EqualValues(t, 1, hooks.Load())
			assert.Equal(t, []string{"stuck", "healthy"}, s.started.List())
		})
	}
}

func TestAnEarlyRetryGoesBackToTheBrokerUnchanged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &fake.Delivery{Received: waiting(1, time.Minute)}
		s := (&service{handle: succeed}).start(t, brokers.OnRetry(func(context.Context, deadletter.Letter) { t.Error("nothing failed") }))
		s.deliver(d)
		assertSettled(t, fake.Retried, d)
		assert.Equal(t, [][]byte{d.Received.Record}, d.Offered.List())
		assert.Equal(t, time.Minute, time.Until(d.Due))
		assert.Empty(t, s.started.List())
	})
}

func TestASlightlyEarlyRetryWaitsInTheProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &fake.Delivery{Received: waiting(1, 200*time.Millisecond)}
		s := (&service{handle: succeed}).start(t)
		s.deliver(d)
		pass(200*time.Millisecond - 1)
		assert.Empty(t, s.started.List())
		pass(1)
		assertSettled(t, fake.Acked, d)
	})
}

func TestADelayPastTheLimitIsCappedAndLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := new(fake.Delivery)
		s := (&service{handle: func(*message.Message) error { return retry.After(fake.ErrBoom, 8*24*time.Hour) }}).start(t)
		s.deliver(d)
		assert.Equal(t, retry.DelayLimit, time.Until(d.Due))
		assert.Contains(t, s.log(), "the delay is capped")
	})
}

func TestATypedNilErrorIsRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := new(fake.Delivery)
		(&service{handle: func(*message.Message) error { return (*fs.PathError)(nil) }}).start(t).deliver(d)
		assertSettled(t, fake.Retried, d)
	})
}

func TestACodecThatFailsOrPanicsGivesAnUndecodableLetter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		refused := &fake.Delivery{OnDecode: func() error { return fake.ErrBoom }}
		exploded := &fake.Delivery{OnDecode: func() error { panic("oh no") }}
		s := (&service{handle: succeed}).start(t)
		s.deliver(refused, exploded)

		assert.Empty(t, s.started.List())
		for d, want := range map[*fake.Delivery]string{refused: "boom", exploded: "panic: oh no"} {
			assertSettled(t, fake.DeadLettered, d)
			record := lastRecord(t, d)
			assert.Equal(t, []any{deadletter.ReasonUndecodable, want}, []any{record.Reason, record.Error})
		}
	})
}

func TestAPanickingHookIsLoggedAndTheNextStillRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var letters fake.Journal[deadletter.Letter]
		d := &fake.Delivery{Name: "m", Received: waiting(2, 0)}
		s := (&service{handle: fail}).start(t,
			brokers.OnDeadLetter(func(context.Context, deadletter.Letter) { panic("oh no") }),
			brokers.OnDeadLetter(func(_ context.Context, letter deadletter.Letter) { letters.Add(letter) }))
		s.deliver(d)

		assertSettled(t, fake.DeadLettered, d)
		assert.Contains(t, s.log(), "panic: oh no")
		assert.Equal(t, []deadletter.Letter{{Record: lastRecord(t, d), Message: d.Original()}}, letters.List())
	})
}

func TestStuckDeadLettersHoldUpNoRetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &service{handle: fail}
		s.Flow = driver.Flow{Batch: 64, Window: 4096, Receivers: 1}
		stuck, flaky := many(1500, "stuck", driver.Envelope{Last: true}), &fake.Delivery{Name: "flaky"}
		for _, d := range stuck {
			d.OnWrite = refuse
		}
		s.start(t).deliver(append(stuck, flaky)...)
		pass(time.Second)
		assertSettled(t, fake.Retried, flaky)
	})
}

func TestAnotherConsumersRetryOfThisTopicIsHandledAndLoggedOnce(t *testing.T) {
	for topic, warnings := range map[string]int{"orders": 1, "invoices": 0} {
		synctest.Test(t, func(t *testing.T) {
			s := (&service{handle: succeed}).start(t)
			record := deadletter.Record{Version: 1, ID: "id", Topic: topic, Consumer: "email", Attempts: 2, RetryAt: time.Now()}
			theirs := many(3, "theirs", driver.Envelope{Record: record.Encode(deadletter.MaxRecordSize)})
			s.deliver(theirs...)
			assertSettled(t, fake.Acked, theirs...)
			assert.Equal(t, warnings, strings.Count(s.log(), "other_consumer=email"), topic)
		})
	}
}

func TestARetryWaitsForItsOriginalToBeRemovedAndHoldsUpNoOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const removal = 3 * time.Second
		s := (&service{consumer: brokers.ConsumerConfig{Concurrency: 1}, handle: func(msg *message.Message) error {
			return map[string]error{"original": fake.ErrBoom}[msg.UUID]
		}}).start(t)
		original := &fake.Delivery{Name: "original", OnWrite: func(context.Context, []byte) error {
			time.Sleep(removal)
			return nil
		}}
		s.deliver(original)
		pass(time.Second)

		retried := &fake.Delivery{Name: "retry", Received: driver.Envelope{Key: "k", Record: original.Offered.List()[0]}}
		another := &fake.Delivery{Name: "another retry", Received: waiting(1, 0)}
		s.deliver(retried, another, &fake.Delivery{Name: "same key", Received: driver.Envelope{Key: "k"}})
		assert.ElementsMatch(t, []string{"original", "another retry", "same key"}, s.started.List())

		pass(removal - time.Second)
		assertSettled(t, fake.Acked, retried)
	})
}
