package subscription_test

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
	"github.com/mulligan/mulligan/brokers/internal/fake"
	"github.com/mulligan/mulligan/retry"
)

func refuse(context.Context, []byte) error { return fake.ErrBoom }

func TestALostDeliveryIsOnlyReleased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lost := make(chan struct{})
		running := &fake.Delivery{Name: "running", Taken: lost, Received: driver.Envelope{Key: "k", Last: true}}
		queued := &fake.Delivery{Name: "queued", Taken: lost, Received: driver.Envelope{Key: "k"}}
		writing := &fake.Delivery{Name: "writing", Taken: lost, Received: waiting(1, time.Hour), OnWrite: refuse}
		early := &fake.Delivery{Name: "early", Taken: lost, Received: waiting(1, 200*time.Millisecond)}
		s := (&service{handle: awaitCancellation}).start(t)
		s.deliver(running, queued, writing, early)

		close(lost)
		synctest.Wait()
		assertSettled(t, fake.Released, running, queued, writing, early)
		assert.Equal(t, []string{"running"}, s.started.List())
		assert.NoError(t, s.client.Health(t.Context()))
	})
}

func TestALostDeliveryKeepsItsKeyUntilItsHandlerReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := &fake.Delivery{Name: "first", Taken: make(chan struct{}), Received: driver.Envelope{Key: "k"}}
		s := (&service{handle: taking(time.Minute)}).start(t)
		s.deliver(first)
		close(first.Taken)
		s.deliver(&fake.Delivery{Name: "again", Received: driver.Envelope{Key: "k"}})
		assert.Equal(t, []string{"first"}, s.started.List())
		pass(time.Minute)
		assert.Equal(t, []string{"first", "again"}, s.started.List())
	})
}

func TestShutdownAcknowledgesWhatFinishesAndReleasesTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		finishes := &fake.Delivery{Name: "finishes", Received: driver.Envelope{Key: "k"}}
		queued := &fake.Delivery{Name: "queued", Received: driver.Envelope{Key: "k"}}
		cancelled := &fake.Delivery{Name: "cancelled"}
		writing := &fake.Delivery{Name: "writing", Received: waiting(1, time.Hour), OnWrite: refuse}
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
		assertSettled(t, fake.Acked, finishes)
		assertSettled(t, fake.Released, queued, cancelled, writing)
		assert.Equal(t, []string{"prepare billing", "consume", "close stream", "close"}, s.Calls.List())
	})
}

func TestShutdownGivesUpOnHandlersAndWritesAfterTheGrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		deaf := &fake.Delivery{Name: "deaf"}
		hung := &fake.Delivery{Name: "hung", Received: waiting(1, time.Hour), OnWrite: func(ctx context.Context, _ []byte) error { return fake.Hang(ctx) }}
		s := (&service{handle: taking(time.Hour)}).start(t, brokers.WithShutdownGrace(3*time.Second))
		s.deliver(deaf, hung)

		start := time.Now()
		require.NoError(t, s.client.Close())
		s.routing.Wait()
		assert.Equal(t, 3*time.Second, time.Since(start), "the router waits no longer either")
		pass(time.Hour)
		assertSettled(t, fake.Released, deaf, hung)
		assert.Contains(t, s.log(), "outlasted the shutdown grace")
	})
}

func TestAHandlerCanStillPublishDuringShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, s := new(fake.Delivery), new(service)
		s.OnPublish = context.Context.Err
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
		assertSettled(t, fake.Acked, d)
	})
}

func TestAFailedFlushIsReportedByClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &service{handle: succeed}
		s.FlushErr = fake.ErrBoom
		assert.EqualError(t, s.start(t).client.Close(), "stop consumer billing: boom")
	})
}

func TestReceivingIsTriedAgainForEverAndShowsInHealth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mended atomic.Bool
		d, s := new(fake.Delivery), &service{handle: succeed}
		s.OnReceive = failingUntil(&mended)
		s.start(t).deliver(d)
		pass(time.Hour)
		assert.EqualError(t, s.client.Health(t.Context()), "consumer billing: cannot receive: boom")

		mended.Store(true)
		pass(5 * time.Second)
		assertSettled(t, fake.Acked, d)
		assert.NoError(t, s.client.Health(t.Context()))
	})
}
