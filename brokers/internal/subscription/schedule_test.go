package subscription_test

import (
	"context"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/fake"
	"github.com/mulligan/mulligan/retry"
)

func TestReceivingStopsAtTheFirstBoundThatIsReached(t *testing.T) {
	for name, c := range map[string]struct {
		ordering          brokers.Ordering
		envelope          driver.Envelope
		started, received int
	}{
		"the workers and the read-ahead":     {brokers.OrderKey, driver.Envelope{}, 4, 7},
		"the same when keys are not ordered": {brokers.OrderNone, driver.Envelope{Key: "hot"}, 4, 7},
		"the window, behind one key":         {brokers.OrderKey, driver.Envelope{Key: "hot"}, 1, 20},
		"64 MiB":                             {brokers.OrderKey, driver.Envelope{Key: "hot", Size: 8 << 20}, 1, 8},
		"one message that is larger still":   {brokers.OrderKey, driver.Envelope{Size: 100 << 20}, 1, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := &service{consumer: brokers.ConsumerConfig{Concurrency: 4, Ordering: c.ordering}, handle: taking(time.Second)}
			s.Flow = driver.Flow{Batch: 1, ReadAhead: 3, Window: 20, Receivers: 1}
			deliveries := many(50, "m", c.envelope)
			s.start(t).deliver(deliveries...)
			assert.Len(t, s.started.List(), c.started, name)
			assert.Equal(t, c.received, 50-len(s.Backlog), name)

			pass(time.Minute)
			assertSettled(t, fake.Acked, deliveries...)
		})
	}
}

func TestAHotKeyRunsInOrderAndHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := (&service{consumer: brokers.ConsumerConfig{Concurrency: 2}, handle: taking(time.Second)}).start(t)
		s.deliver(many(5, "hot", driver.Envelope{Key: "hot"})...)
		cold := &fake.Delivery{Name: "cold", Received: driver.Envelope{Key: "cold"}}
		s.deliver(cold)
		pass(time.Second)
		assertSettled(t, fake.Acked, cold)
		pass(time.Minute)
		assert.Equal(t, []string{"hot0", "cold", "hot1", "hot2", "hot3", "hot4"}, s.started.List())
	})
}

func TestOneSlowMessageDoesNotStarveABatchOfRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &service{consumer: brokers.ConsumerConfig{Concurrency: 10}, handle: awaitCancellation}
		s.Flow = driver.Flow{Batch: 10, Window: 100, Receivers: 1}
		s.start(t).deliver(&fake.Delivery{Name: "slow"})
		s.deliver(many(20, "m", driver.Envelope{})...)
		pass(100 * time.Millisecond)
		assert.Len(t, s.started.List(), 10)
	})
}

// fate scripts one delivery.
type fate struct {
	Key, Result, Write string
	Takes, Early, Lost time.Duration
}

func drawFate(t *rapid.T) fate {
	durations := rapid.SampledFrom([]time.Duration{0, 0, 100 * time.Millisecond, time.Second, 40 * time.Second})
	return fate{
		Key:    rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "key"),
		Result: rapid.SampledFrom([]string{"succeeds", "fails", "permanent", "panics", "undecodable"}).Draw(t, "result"),
		Write:  rapid.SampledFrom([]string{"works", "flaky", "no room"}).Draw(t, "write"),
		Takes:  durations.Draw(t, "takes"), Early: durations.Draw(t, "early"), Lost: durations.Draw(t, "lost after"),
	}
}

func (f fate) script(d *fake.Delivery) {
	if f.Early > 0 {
		d.Received = waiting(1, f.Early)
	}
	d.Received.Key = f.Key
	if f.Result == "undecodable" {
		d.OnDecode = func() error { return fake.ErrBoom }
	}
	d.OnWrite = func(_ context.Context, record []byte) error {
		switch {
		case f.Write == "flaky" && len(d.Offered.List()) < 4:
			return fake.ErrBoom
		case f.Write == "no room" && record != nil:
			return driver.ErrTooLarge
		}
		return nil
	}
	if f.Lost > 0 {
		d.Taken = make(chan struct{})
		time.AfterFunc(f.Lost, func() { close(d.Taken) })
	}
}

func (f fate) play() error {
	time.Sleep(f.Takes)
	switch f.Result {
	case "fails":
		return fake.ErrBoom
	case "permanent":
		return retry.Permanent(fake.ErrBoom)
	case "panics":
		panic("oh no")
	}
	return nil
}

func TestEachDeliveryIsSettledExactlyOnceWhateverHappens(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		fates := rapid.SliceOfN(rapid.Custom(drawFate), 1, 30).Draw(t, "fates")
		concurrency := rapid.IntRange(1, 4).Draw(t, "concurrency")
		flow := driver.Flow{
			Batch: rapid.IntRange(1, 10).Draw(t, "batch"), ReadAhead: rapid.IntRange(0, 3).Draw(t, "read-ahead"),
			Window: rapid.IntRange(concurrency, 12).Draw(t, "window"), Receivers: rapid.IntRange(1, 3).Draw(t, "receivers"),
		}
		const longEnough = 24 * time.Hour
		life := rapid.SampledFrom([]time.Duration{0, time.Second, time.Minute, longEnough}).Draw(t, "life")

		rapid.SyncTest(t, func(t *rapid.T) {
			deliveries, fateOf := many(len(fates), "m", driver.Envelope{}), map[string]fate{}
			for i, d := range deliveries {
				fates[i].script(d)
				fateOf[d.Name] = fates[i]
			}
			var running atomic.Int64
			var busyKeys sync.Map
			s := &service{consumer: brokers.ConsumerConfig{Concurrency: concurrency}, handle: func(msg *message.Message) error {
				f := fateOf[msg.UUID]
				assert.LessOrEqual(t, running.Add(1), int64(concurrency))
				defer running.Add(-1)
				_, busy := busyKeys.LoadOrStore(f.Key, true)
				defer busyKeys.Delete(f.Key)
				assert.False(t, busy && f.Key != "", "two messages of key %s overlap", f.Key)
				return f.play()
			}}
			s.Flow = flow
			s.start(t).deliver(deliveries...)
			unsettled := func(d *fake.Delivery) bool { return len(d.Settled.List()) == 0 }
			// The last minute leaves time for a delivery to be settled again.
			for left, busy := life, true; left > 0 && busy; left -= time.Minute {
				busy = slices.ContainsFunc(deliveries, unsettled)
				time.Sleep(min(left, time.Minute))
			}
			require.NoError(t, s.client.Close())

			assert.True(t, life < longEnough || len(s.Backlog) == 0, "the consumer stalled")
			for i, d := range deliveries[:len(deliveries)-len(s.Backlog)] {
				settled := d.Settled.List()
				require.Len(t, settled, 1, d.Name)
				assert.True(t, settled[0] != fake.Acked || fates[i].Result == "succeeds", "%s failed and was acknowledged", d.Name)
				assert.True(t, settled[0] != fake.DeadLettered || fates[i].Result != "succeeds", "%s succeeded and was dead-lettered", d.Name)
				assert.True(t, settled[0] != fake.Released || fates[i].Lost > 0 || life < longEnough, "%s was released for no reason", d.Name)
			}
		})
	})
}

func TestASubscriptionAtRestHasNoWorkersAndGetsThemAllBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const concurrency = 50
		s := (&service{handle: taking(time.Second), consumer: brokers.ConsumerConfig{Concurrency: concurrency}}).start(t)
		for round := 1; round <= 3; round++ {
			deliveries := many(2*concurrency, fmt.Sprint(round, "-"), driver.Envelope{})
			s.deliver(deliveries...)
			assert.Len(t, s.started.List(), (2*round-1)*concurrency)
			assert.Equal(t, concurrency, workersInBubble())
			pass(2 * time.Second)
			assertSettled(t, fake.Acked, deliveries...)
			pass(10 * time.Second)
			assert.Zero(t, workersInBubble())
		}
	})
}

// workersInBubble counts those of the caller's bubble, whose name ends the first line of its stack.
func workersInBubble() (count int) {
	stacks := make([]byte, 16<<20)
	goroutines := strings.Split(string(stacks[:runtime.Stack(stacks, true)]), "\n\n")
	bubble := regexp.MustCompile(`synctest bubble \d+\b`).FindString(goroutines[0]) + "]"
	for _, stack := range goroutines {
		if strings.Contains(stack, bubble) && strings.Contains(stack, "(*Subscription).work(") {
			count++
		}
	}
	return count
}
