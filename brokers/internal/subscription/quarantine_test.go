package subscription_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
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

const suspectQueue = "orders-billing-suspects"

func redelivered(name string) *fake.Delivery {
	return &fake.Delivery{Name: name, Received: driver.Envelope{Redeliveries: driver.Uncounted}}
}

// crashed returns a message that was running beside others in so many processes
// that died, each within lifetime.
func (s *service) crashed(t *testing.T, name string, crashes int, lifetime time.Duration) *fake.Delivery {
	for i := range crashes {
		s.leave(t, fmt.Sprintf(`{"v":1,"trial":"%s%d","suspect":%q,"survived":false,"joined":true,"shared":true,"lifetime_ms":%d}`,
			name, i, deadletter.NewID(name), lifetime.Milliseconds()))
	}
	return redelivered(name)
}

// suspect returns a message that must run alone.
func (s *service) suspect(t *testing.T, name string) *fake.Delivery { return s.crashed(t, name, 2, 0) }

func (s *service) leave(t *testing.T, entry string) {
	parcel := driver.Parcel{Message: deadletter.Message{Payload: []byte(entry)}}
	require.NoError(t, s.Operator.Send(t.Context(), driver.Address{Queue: suspectQueue}, []driver.Parcel{parcel})[0])
}

// inherit leaves the first count of the stored entries in the suspect queue, as
// processes that died would have. They tell of a crash, a survival, and a crash
// that the last entry shows to have come after others had joined.
func (s *service) inherit(t *testing.T, name string, count int) {
	golden, err := os.ReadFile("testdata/v1/suspect-notes.jsonl")
	require.NoError(t, err)
	for _, line := range strings.Fields(strings.ReplaceAll(string(golden), "SUSPECT", deadletter.NewID(name)))[:count] {
		s.leave(t, line)
	}
}

func (s *service) entries(t *testing.T) int {
	cursor, err := s.Browse(t.Context(), suspectQueue, deadletter.ReadOnly)
	require.NoError(t, err)
	require.NoError(t, cursor.Close(t.Context()))
	return cursor.Size()
}

// stored returns the first messages of a side queue, which must have some.
func (s *service) stored(t *testing.T, queue string) []driver.Found {
	cursor, err := s.Browse(t.Context(), queue, deadletter.ReadOnly)
	require.NoError(t, err)
	found, err := cursor.Next(t.Context())
	require.NoError(t, errors.Join(err, cursor.Close(t.Context())))
	return found
}

func failingUntil(mended *atomic.Bool) func(context.Context) error {
	return func(context.Context) error {
		if mended.Load() {
			return nil
		}
		return fake.ErrBoom
	}
}

func TestSuspectRunsAloneAndIsNotedFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const call = 500 * time.Millisecond
		s := (&service{handle: taking(call)}).start(t)
		s.deliver(&fake.Delivery{Name: "before"})
		s.deliver(s.suspect(t, "suspect"))
		inherited := s.entries(t)
		s.deliver(&fake.Delivery{Name: "after"})
		assert.Equal(t, []string{"before"}, s.started.List())
		assert.Equal(t, 2, inherited, "a crash now is not the suspect's")

		pass(call)
		assert.Equal(t, []string{"before", "suspect"}, s.started.List())
		assert.Equal(t, inherited+1, s.entries(t))
		require.ErrorIs(t, s.client.Health(t.Context()), brokers.ErrSuspects)
		require.ErrorContains(t, s.client.Health(t.Context()), "runs alone")
		require.NoError(t, s.client.Ready(t.Context()))

		pass(call)
		assert.Equal(t, []string{"before", "suspect", "after"}, s.started.List())
		assert.Equal(t, 2*(inherited+1), s.entries(t))
		require.NoError(t, s.client.Health(t.Context()))
		pass(call)
	})
}

func TestRedeliveriesWithNoCrashRunAtFullSpeedAndAreNoted(t *testing.T) {
	for _, redeliveries := range []int{1, 2, driver.Uncounted} {
		synctest.Test(t, func(t *testing.T) {
			s := (&service{handle: taking(500 * time.Millisecond)}).start(t)
			again := many(16, "again", driver.Envelope{Redeliveries: redeliveries})
			s.deliver(again...)
			assert.Len(t, s.started.List(), 16)
			assert.Equal(t, 16, s.entries(t))
			require.NoError(t, s.client.Health(t.Context()))

			pass(time.Second)
			assertSettled(t, fake.Acked, again...)
			assert.Equal(t, 32, s.entries(t))
			assert.NotContains(t, s.log(), "suspect")
		})
	}
}

func TestTheEntriesOfADeployAreClearedAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := (&service{handle: succeed}).start(t)
		s.deliver(many(256, "again", driver.Envelope{Redeliveries: 1})...)
		assert.Equal(t, 512, s.entries(t))
		pass(2 * time.Minute)
		assert.Zero(t, s.entries(t))
	})
}

func TestRedeliveriesGoOnWhileTheBrokerBlocksWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &service{handle: succeed}
		s.OnSend = fake.Hang
		again := many(80, "again", driver.Envelope{Redeliveries: 1})
		s.start(t).deliver(again...)
		pass(5 * time.Second)
		assertSettled(t, fake.Acked, again...)
		assert.Contains(t, s.log(), "cannot note a redelivered message")
	})
}

func TestRedeliveriesGoOnWhileTheEntriesCannotBeRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := (&service{handle: succeed}).start(t)
		s.Unreadable.Store(true)
		again, often := many(80, "again", driver.Envelope{Redeliveries: driver.Uncounted}), many(1, "often", driver.Envelope{Redeliveries: 5})
		s.deliver(append(again, often...)...)
		pass(15 * time.Second)
		assertSettled(t, fake.Acked, again...)
		assert.Empty(t, often[0].Settled.List())
		require.ErrorContains(t, s.client.Health(t.Context()), "cannot read the suspect queue: boom")

		s.Unreadable.Store(false)
		pass(2 * time.Minute)
		assertSettled(t, fake.Acked, often...)
	})
}

func TestARedeliveryWaitsForASlowEntry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &service{handle: taking(500 * time.Millisecond)}
		s.OnSend = func(ctx context.Context) error {
			time.Sleep(3 * time.Second)
			return ctx.Err()
		}
		s.start(t).deliver(redelivered("killer"))
		pass(3 * time.Second)
		assert.Equal(t, []string{"killer"}, s.started.List())
		assert.Equal(t, 1, s.entries(t))
		pass(time.Minute)
	})
}

func TestMessagesThatKeepComingBackNeverRunWithoutAnEntryNorHoldUpOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mended atomic.Bool
		s := &service{handle: succeed}
		s.OnSend = failingUntil(&mended)
		often := many(20, "often", driver.Envelope{Redeliveries: 5})
		s.start(t).deliver(append(often, &fake.Delivery{Name: "healthy"})...)
		pass(10 * time.Minute)
		assert.Equal(t, []string{"healthy"}, s.started.List())
		require.ErrorContains(t, s.client.Health(t.Context()), "cannot note a suspect: boom")

		mended.Store(true)
		pass(time.Minute)
		assertSettled(t, fake.Acked, often...)
	})
}

func TestMessagesThatAreAlikeDoNotAccuseEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := (&service{handle: taking(time.Minute)}).start(t)
		s.deliver(redelivered("ping"))
		pass(20 * time.Second)
		s.deliver(redelivered("ping"))
		assert.Len(t, s.started.List(), 2)
		assert.NotContains(t, s.log(), "suspect")
		pass(time.Minute)
	})
}

func TestSuspectsWaitUntilTheProcessHasOutlivedTheLastAndHoldUpNoOthers(t *testing.T) {
	for crashes := 1; crashes <= 2; crashes++ {
		synctest.Test(t, func(t *testing.T) {
			s := (&service{handle: succeed}).start(t)
			var suspects []*fake.Delivery
			for i := range 20 {
				suspects = append(suspects, s.crashed(t, fmt.Sprint("suspect", i), crashes, 40*time.Second))
			}
			oldAge := s.crashed(t, "old age", crashes, time.Hour)
			s.deliver(append(suspects, oldAge, &fake.Delivery{Name: "healthy"})...)

			pass(39 * time.Second)
			assert.ElementsMatch(t, []string{"healthy", "old age"}, s.started.List())
			require.ErrorIs(t, s.client.Health(t.Context()), brokers.ErrSuspects)
			pass(time.Second)
			assertSettled(t, fake.Acked, suspects...)
		})
	}
}

func TestASuspectThatWaitsLongGivesUpItsKey(t *testing.T) {
	for lifetime, want := range map[time.Duration][]string{10 * time.Second: {"suspect", "next"}, 9 * time.Minute: {"next", "suspect"}} {
		synctest.Test(t, func(t *testing.T) {
			s := (&service{handle: succeed}).start(t)
			suspect, next := s.crashed(t, "suspect", 1, lifetime), &fake.Delivery{Name: "next", Received: driver.Envelope{Key: "k"}}
			suspect.Received.Key = "k"
			s.deliver(suspect, next)
			pass(10 * time.Second)
			assertSettled(t, fake.Acked, next)
			pass(lifetime)
			assert.Equal(t, want, s.started.List())
		})
	}
}

func TestATrialInAProcessThatHasLivedLongMakesNobodyWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := (&service{handle: taking(time.Minute)}).start(t)
		pass(9 * time.Minute)
		s.deliver(redelivered("killer"))
		pass(30 * time.Second)
		entries := s.stored(t, suspectQueue)
		require.Len(t, entries, 1)
		assert.NotContains(t, string(entries[0].Payload), "lifetime")
		pass(time.Minute)
	})
}

func TestASuspectThatHangsBesideOthersHoldsUpNoSuspect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := (&service{handle: hangingOn("hung")}).start(t)
		hung, bystanders := s.crashed(t, "hung", 1, 0), []*fake.Delivery{s.crashed(t, "a", 1, 0), s.crashed(t, "b", 1, 0)}
		s.deliver(hung)
		s.deliver(bystanders...)
		pass(10 * time.Second)
		assertSettled(t, fake.Acked, bystanders...)
		pass(2 * time.Hour)
	})
}

func TestASuspectThatIsInterruptedIsStillOneWhenItComesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := (&service{handle: succeed}).start(t)
		suspect := s.crashed(t, "suspect", 1, 5*time.Second)
		suspect.Taken = make(chan struct{})
		s.deliver(suspect)
		close(suspect.Taken)
		pass(time.Second)
		s.deliver(redelivered("suspect"))
		assert.Empty(t, s.started.List())
		pass(4 * time.Second)
		assert.Equal(t, []string{"suspect"}, s.started.List())
	})
}

func TestNoEntryIsRemovedWhileAnotherReaderHidesSome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := (&service{handle: succeed}).start(t)
		s.inherit(t, "suspect", 3)
		s.Contended.Store(true)
		s.deliver(redelivered("another"))
		assert.Equal(t, 3+2, s.entries(t))
	})
}

func TestTheLastEntryOfATrialBoundsHowLongItsProcessLived(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, began := (&service{handle: taking(time.Minute)}).start(t), time.Now()
		s.deliver(redelivered("slow"))
		for range 50 {
			pass(time.Second)
			entries := s.stored(t, suspectQueue)
			var last struct {
				Lifetime int64 `json:"lifetime_ms"`
			}
			require.NoError(t, json.Unmarshal(entries[len(entries)-1].Payload, &last))
			lived := time.Since(began).Milliseconds()
			require.Greater(t, last.Lifetime, lived*3/2, "the next process may be killed a good deal later")
			require.LessOrEqual(t, last.Lifetime, 2*lived+2000)
		}
		pass(time.Minute)
	})
}

func TestSuspectsOfOneCrashAreClearedInGroupsThatDouble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := (&service{handle: taking(3 * time.Second)}).start(t)
		var suspects []*fake.Delivery
		for i := range 47 {
			suspects = append(suspects, s.crashed(t, fmt.Sprint("suspect", i), 1, 0))
		}
		s.deliver(suspects...)
		for _, started := range []int{1, 3, 7, 15, 31, 47} {
			assert.Len(t, s.started.List(), started)
			pass(3 * time.Second)
		}
		assertSettled(t, fake.Acked, suspects...)
		assert.NotContains(t, s.log(), "alone")
	})
}

func TestItTakesTwoCrashesAloneToConvict(t *testing.T) {
	for entries, want := range map[int]string{0: fake.Acked, 1: fake.Acked, 3: fake.Acked, 4: fake.DeadLettered, 5: fake.Acked} {
		synctest.Test(t, func(t *testing.T) {
			s := (&service{handle: succeed}).start(t)
			s.inherit(t, "suspect", entries)
			suspect, bystander := redelivered("suspect"), redelivered("bystander")
			s.deliver(suspect, bystander)

			assertSettled(t, want, suspect)
			assertSettled(t, fake.Acked, bystander)
			if want == fake.DeadLettered {
				assert.Equal(t, deadletter.ReasonCrashed, lastRecord(t, suspect).Reason)
				assert.Equal(t, []string{"bystander"}, s.started.List())
			}
		})
	}
}

func TestEndedTrialsCountNoMoreAndAreClearedAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := (&service{handle: succeed}).start(t)
		s.inherit(t, "suspect", 4)
		s.deliver(redelivered("suspect"))
		pass(time.Minute)

		again := redelivered("suspect")
		s.deliver(again)
		assertSettled(t, fake.Acked, again)
		assert.Equal(t, 2, s.entries(t), "only the last trial's are left")
	})
}

func TestSuspectThatCannotBeNotedDoesNotRunOrHoldUpOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mended atomic.Bool
		s := &service{handle: succeed}
		s.OnSend = failingUntil(&mended)
		s.start(t)
		suspect, healthy := s.suspect(t, "suspect"), &fake.Delivery{Name: "healthy"}
		s.deliver(suspect)
		s.deliver(healthy)
		assert.Equal(t, []string{"healthy"}, s.started.List())
		require.ErrorContains(t, s.client.Health(t.Context()), "cannot note a suspect: boom")

		mended.Store(true)
		pass(time.Minute)
		assertSettled(t, fake.Acked, suspect, healthy)
		assert.NoError(t, s.client.Health(t.Context()))
	})
}

func TestSlowHandlerAndSuspectTogetherDoNotStopTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := (&service{consumer: brokers.ConsumerConfig{Timeout: brokers.NoTimeout}, handle: func(msg *message.Message) error {
			if msg.UUID == "slow" {
				time.Sleep(time.Hour)
			}
			return nil
		}}).start(t)
		var suspects []*fake.Delivery
		for i := range 20 {
			suspects = append(suspects, s.suspect(t, fmt.Sprint("suspect", i)))
		}
		healthy := &fake.Delivery{Name: "healthy"}
		s.deliver(&fake.Delivery{Name: "slow"})
		s.deliver(suspects...)
		s.deliver(healthy)

		pass(10 * time.Second)
		assertSettled(t, fake.Acked, healthy)
		assert.Equal(t, []string{"slow", "healthy"}, s.started.List())
		pass(2 * time.Hour)
		assertSettled(t, fake.Acked, suspects...)
	})
}

func TestHealthyMessagesWriteNoEntry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := (&service{handle: succeed}).start(t)
		healthy := many(50, "healthy", driver.Envelope{})
		s.deliver(healthy...)
		assertSettled(t, fake.Acked, healthy...)
		assert.Zero(t, s.entries(t))
	})
}

func TestNobodyIsConvictedOnPartOfTheEntries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := (&service{handle: succeed}).start(t)
		s.inherit(t, "suspect", 4)
		s.Contended.Store(true)
		suspect := redelivered("suspect")
		s.deliver(suspect)
		pass(time.Minute)
		assert.Empty(t, suspect.Settled.List())

		s.Contended.Store(false)
		pass(time.Minute)
		assertSettled(t, fake.DeadLettered, suspect)
	})
}

func TestSuspectThatHangsLetsOthersInAndLaterAfterALateCrash(t *testing.T) {
	for entries, limit := range map[int]time.Duration{0: 30 * time.Second, 5: 4 * time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			s := (&service{handle: func(msg *message.Message) error {
				if msg.UUID == "hung" {
					return awaitCancellation(msg)
				}
				return nil
			}}).start(t)
			s.inherit(t, "hung", entries)
			others := []*fake.Delivery{{Name: "healthy"}, s.suspect(t, "another")}
			s.deliver(s.suspect(t, "hung"))
			s.deliver(others...)

			pass(limit - time.Second)
			assert.Equal(t, []string{"hung"}, s.started.List())
			pass(time.Second)
			assertSettled(t, fake.Acked, others...)
		})
	}
}

func TestSuspectThatOutlastsTheShutdownGraceIsCleared(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &service{handle: taking(10 * time.Second)}
		s.OnSend = func(ctx context.Context) error { return ctx.Err() }
		s.start(t, brokers.WithShutdownGrace(time.Second/2)).deliver(redelivered("slow"))
		require.NoError(t, s.client.Close())
		assert.Equal(t, 2, s.entries(t))
	})
}

func TestAKillersTwinDoesNotRunAheadOfIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := (&service{handle: taking(time.Second)}).start(t)
		first, twin := s.crashed(t, "killer", 2, 5*time.Second), redelivered("killer")
		s.deliver(first, twin)
		assert.Empty(t, s.started.List(), "a crash now would never be one alone")

		pass(5 * time.Second)
		assert.Len(t, s.started.List(), 1)
		pass(2 * time.Second)
		assertSettled(t, fake.Acked, first, twin)
	})
}

func TestAKillersTwinAnswersForItsOwnCrashesOnceTheKillerIsGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slowHook := brokers.OnDeadLetter(func(context.Context, deadletter.Letter) { time.Sleep(2 * time.Second) })
		s := (&service{handle: succeed}).start(t, slowHook)
		s.inherit(t, "killer", 4)
		s.crashed(t, "reads the log again", 1, 0)
		killer, twin := redelivered("killer"), redelivered("killer")
		killer.OnWrite = func(context.Context, []byte) error {
			time.Sleep(4 * time.Second)
			return nil
		}
		later := &fake.Delivery{Name: "later"}
		killer.Received.Key, twin.Received.Key, later.Received.Key = "k", "k", "k"
		s.deliver(killer, twin, later)
		pass(time.Second)
		s.deliver(redelivered("reads the log again"))
		pass(4 * time.Second)
		assertSettled(t, fake.DeadLettered, killer)
		assert.Empty(t, twin.Settled.List(), "the killer's hook is still running")

		pass(time.Second)
		assertSettled(t, fake.Acked, twin, later)
		assert.Equal(t, []string{"reads the log again", "killer", "later"}, s.started.List())
	})
}

func TestTheTwinOfASuspectThatIsLostTakesItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := (&service{handle: succeed}).start(t)
		lost, twin := s.crashed(t, "killer", 2, time.Minute), redelivered("killer")
		lost.Taken = make(chan struct{})
		s.deliver(lost)
		s.deliver(twin)
		close(lost.Taken)
		pass(time.Minute - time.Second)
		assert.Empty(t, s.started.List())

		pass(time.Second)
		assertSettled(t, fake.Acked, twin)
		assert.Contains(t, s.log(), "running a message alone")
	})
}

func TestASuspectThatSurvivesClearsItsTwins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := (&service{handle: taking(time.Second)}).start(t)
		pings := []*fake.Delivery{s.suspect(t, "ping")}
		for range 15 {
			pings = append(pings, redelivered("ping"))
		}
		s.deliver(pings...)
		assert.Len(t, s.started.List(), 1)

		pass(2 * time.Second)
		assertSettled(t, fake.Acked, pings...)
		assert.NoError(t, s.client.Health(t.Context()))
	})
}

func TestTheTwinsOfASuspectThatWaitsLongGoBackToTheBrokerAndHoldUpNoOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var attempts fake.Journal[int]
		s := (&service{handle: func(msg *message.Message) error {
			attempts.Add(retry.Attempt(msg.Context()))
			return nil
		}}).start(t)
		s.deliver(s.crashed(t, "ping", 1, 5*time.Minute))
		twins := make([]*fake.Delivery, 900)
		for i := range twins {
			twins[i] = redelivered("ping")
		}
		s.deliver(append(twins, &fake.Delivery{Name: "healthy"})...)
		pass(10 * time.Second)
		assertSettled(t, fake.Retried, twins...)
		assert.Equal(t, []string{"healthy"}, s.started.List())

		pass(time.Until(twins[0].Due))
		back := &fake.Delivery{Name: "back", Received: driver.Envelope{Record: twins[0].Offered.List()[0]}}
		s.deliver(back)
		assertSettled(t, fake.Acked, back)
		assert.Equal(t, []int{1, 1}, attempts.List())
	})
}
