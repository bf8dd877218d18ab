package subscription_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/fake"
)

func TestABlockedWriteShowsWithItsPresentCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var failed, alarmed atomic.Bool
		s := &service{handle: func(*message.Message) error { return fake.ErrBoom }}
		s.OnPing = func(context.Context) error {
			if alarmed.Load() {
				return errors.New("the disk is full")
			}
			return nil
		}
		s.start(t)
		mended := make(chan struct{})
		writes := many(50, "a", driver.Envelope{})
		for _, d := range writes {
			d.OnWrite = func(context.Context, []byte) error {
				if !failed.Swap(true) {
					return errors.New("connection reset")
				}
				<-mended
				return nil
			}
		}
		s.deliver(writes...)

		pass(9 * time.Second)
		require.ErrorContains(t, s.client.Ready(t.Context()), "connection reset")
		alarmed.Store(true)
		pass(2 * time.Second)
		err := s.client.Ready(t.Context())
		require.ErrorContains(t, err, "cannot write a retry: the broker has not answered for over 10s")
		assert.ErrorContains(t, err, "the disk is full")
		assert.NotContains(t, err.Error(), "connection reset")
		assert.Equal(t, 1, strings.Count(s.log(), "the disk is full"))

		alarmed.Store(false)
		close(mended)
		synctest.Wait()
		assert.NoError(t, s.client.Health(t.Context()))
		assertSettled(t, fake.Retried, writes...)
	})
}

func TestABlockedPublishShowsUntilItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &service{handle: taking(0)}
		s.OnPublish = fake.Hang
		s.start(t)
		publisher, err := s.client.Publisher("main")
		require.NoError(t, err)
		go func() { assert.Error(t, publisher.Publish("orders", message.NewMessage("", nil))) }()

		pass(9 * time.Second)
		require.NoError(t, s.client.Health(t.Context()))
		pass(2 * time.Second)
		require.ErrorContains(t, s.client.Health(t.Context()), "cannot publish on broker main: the broker has not answered")
		assert.Contains(t, s.log(), "cannot publish on broker main yet")
		pass(20 * time.Second)
		assert.NoError(t, s.client.Health(t.Context()))
	})
}
