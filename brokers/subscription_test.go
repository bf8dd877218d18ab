package brokers_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/retry"
)

func refuse(context.Context, []byte) error { return errBoom }

func TestALostDeliveryIsOnlyReleased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lost := make(chan struct{})
		running := &fakeDelivery{name: "running", lost: lost, envelope: driver.Envelope{Key: "k", Last: true}}
		queued := &fakeDelivery{name: "queued", lost: lost, envelope: driver.Envelope{Key: "k"}}
		writing := &fakeDelivery{name: "writing", lost: lost, envelope: waiting(1, time.Hour), write: refuse}
		early := &fakeDelivery{name: "early", lost: lost, envelope: waiting(1, 200*time.Millisecond)}
		s := (&service{handle: awaitCancellation}).start(t)
		s.deliver(running, queued, writing, early)

		close(lost)
		synctest.Wait()
		assertSettled(t, released, running, queued, writing, early)
		assert.Equal(t, []string{"running"}, s.started.list())
		assert.NoError(t, s.client.Health(t.Context()))
	})
}

func TestALostDeliveryKeepsItsKeyUntilItsHandlerReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := &fakeDelivery{name: "first", lost: make(chan struct{}), envelope: driver.Envelope{Key: "k"}}
		s := (&service{handle: taking(time.Minute)}).start(t)
		s.deliver(first)
		close(first.lost)
		s.deliver(&fakeDelivery{name: "again", envelope: driver.Envelope{Key: "k"}})
		assert.Equal(t, []string{"first"}, s.started.list())
		pass(time.Minute)
		assert.Equal(t, []string{"first", "again"}, s.started.list())
	})
}

func TestShutdownAcknowledgesWhatFinishesAndReleasesTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		finishes := &fakeDelivery{name: "finishes", envelope: driver.Envelope{Key: "k"}}
		queued := &fakeDelivery{name: "queued", envelope: driver.Envelope{Key: "k"}}
		cancelled := &fakeDelivery{name: "cancelled"}
		writing := &fakeDelivery{name: "writing", envelope: waiting(1, time.Hour), write: refuse}
		s := (&service{handle: func(msg *message.Message) error {
			if msg.UUID == "cancelled" {
				return retry.Permanent(awaitCancellation(msg))
			}
			return taking(10 * time.Second)(msg)
		}}).start(t)
		s.deliver(finishes, queued, cancelled, writing)

		start := time.Now()
		require.NoError(t, s.client.Close())
		assert.Equal(t, 10*time.Second, time.Since(start))
		assertSettled(t, acked, finishes)
		assertSettled(t, released, queued, cancelled, writing)
		assert.Equal(t, []string{"prepare billing", "consume", "close stream", "close"}, s.calls.list())
	})
}

func TestShutdownGivesUpOnHandlersAndWritesAfterTheGrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		deaf := &fakeDelivery{name: "deaf"}
		hung := &fakeDelivery{name: "hung", envelope: waiting(1, time.Hour), write: func(ctx context.Context, _ []byte) error { return hang(ctx) }}
		s := (&service{handle: taking(time.Hour)}).start(t, brokers.WithShutdownGrace(3*time.Second))
		s.deliver(deaf, hung)

		start := time.Now()
		require.NoError(t, s.client.Close())
		s.routing.Wait()
		assert.Equal(t, 3*time.Second, time.Since(start), "the router waits no longer either")
		pass(time.Hour)
		assertSettled(t, released, deaf, hung)
		assert.Contains(t, s.log(), "outlasted the shutdown grace")
	})
}

func TestAHandlerCanStillPublishDuringShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, s := new(fakeDelivery), new(service)
		s.publish = context.Context.Err
		s.handle = func(msg *message.Message) error {
			<-msg.Context().Done()
			pub, err := s.client.Publisher("main")
			if err != nil {
				return err
			}
			return pub.Publish("receipts", msg)
		}
		s.start(t).deliver(d)
		require.NoError(t, s.client.Close())
		assertSettled(t, acked, d)
	})
}

func TestAFailedFlushIsReportedByClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &service{handle: succeed}
		s.flushErr = errBoom
		assert.EqualError(t, s.start(t).client.Close(), "stop consumer billing: boom")
	})
}

func TestReceivingIsTriedAgainForEverAndShowsInHealth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mended atomic.Bool
		d, s := new(fakeDelivery), &service{handle: succeed}
		s.receive = failingUntil(&mended)
		s.start(t).deliver(d)
		pass(time.Hour)
		assert.EqualError(t, s.client.Health(t.Context()), "consumer billing: cannot receive: boom")

		mended.Store(true)
		pass(5 * time.Second)
		assertSettled(t, acked, d)
		assert.NoError(t, s.client.Health(t.Context()))
	})
}
