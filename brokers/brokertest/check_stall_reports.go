package brokertest

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"

	"github.com/mulligan/mulligan/brokers"
)

// G15, no consumer stalls in silence.
var stallChecks = []check{
	hungCallAndTheKeyBehindItAreReported,
}

func (s *scenario) window() int { return cmp.Or(s.target.Window, 5000) }

// awaitHealthError returns the error of the health check, once that wraps want.
func (s *scenario) awaitHealthError(running *service, want error) (err error) {
	s.Helper()
	s.poll(fmt.Sprintf("the consumer to be %v", want), func() error {
		err = running.health()
		if !errors.Is(err, want) {
			return fmt.Errorf("its health: %v", err) //nolint:errorlint // it may be nil
		}
		return nil
	})
	return err
}

func hungCallAndTheKeyBehindItAreReported(s *scenario) {
	backlog := orders("order", s.window())
	for _, msg := range backlog {
		brokers.SetKey(msg, "tenant-7")
	}
	s.publish(backlog...)
	gate := make(chan struct{})
	running := s.start(func(*message.Message) error {
		s.block(gate)
		return nil
	})

	// Such a broker keeps the rest of a key to itself.
	if !s.target.AlwaysStrict {
		assert.ErrorContains(s, s.awaitHealthError(running, brokers.ErrBusyKey), `"tenant-7"`)
		s.awaitLog("held up", "tenant-7")
	}
	time.Sleep(waitLimit / 2)
	assert.ErrorContains(s, s.awaitHealthError(running, brokers.ErrStalled), "its handler has not returned")
	s.awaitLog("held up", "its handler has not returned")
	assert.NoError(s, running.client.Ready(s.Context()))

	close(gate)
	s.poll("the health check to clear", running.health)
}
