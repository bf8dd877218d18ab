package subscription

import (
	"log/slog"
	"sync/atomic"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/attempt"
)

// healthyDelivery panics if it is asked for its origin or to store anything.
type healthyDelivery struct{ driver.Delivery }

func (healthyDelivery) Decode(*deadletter.Origin) (*message.Message, error) {
	return message.NewMessage("", nil), nil
}
func (healthyDelivery) Lost() <-chan struct{} { return nil }
func (healthyDelivery) Ack()                  {}

func TestAHealthyMessageGetsNoRecord(t *testing.T) {
	outlet := NewOutlet(1, false)
	s := New(t.Context(), Config{Route: driver.Route{Concurrency: 1}, Rules: &attempt.Rules{}, Outlet: outlet, Logger: slog.Default()})
	defer s.End(nil)
	go func() { (<-outlet.Messages()).Ack() }()

	j := &job{Delivery: healthyDelivery{}, worker: &worker{slot: new(atomic.Pointer[call])}}
	assert.Equal(t, handled, s.attempt(j))
	assert.Nil(t, j.tracker)
}
