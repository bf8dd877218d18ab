package scan

import (
	"context"
	"sync"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/sqs/internal/topology"
)

// Measure is [driver.Operator.Measure]. It cannot tell a retry that waits by visibility
// from a message that is being handled, nor any message's age without receiving it.
func (s *Scanner) Measure(ctx context.Context, route driver.Route) (driver.Stats, error) {
	api, err := s.connector.Connect(ctx)
	if err != nil {
		return driver.Stats{}, err
	}
	source, err := topology.RequireQueue(ctx, api, route.Queue)
	if err != nil {
		return driver.Stats{}, err
	}
	deadLetters, err := topology.RequireQueue(ctx, api, route.DeadLetterQueue)
	if err == nil && deadLetters.Depth() == 0 {
		// The counts are estimates, and two in a row can differ.
		deadLetters, err = topology.DescribeQueue(ctx, api.For(deadLetters.Name), deadLetters.Name, deadLetters.URL)
	}
	if err != nil {
		return driver.Stats{}, err
	}

	stats := driver.Stats{Retention: deadLetters.Retention()}
	if deadLetters.Depth() > 0 {
		s.zeros.forget(deadLetters.Name)
	}
	if !s.zeros.has(deadLetters.Name) {
		stats.DeadLetters = new(deadLetters.Depth())
	}
	switch {
	case !s.names.RetriesInPlace(route):
		stats.Backlog, stats.InFlight, stats.Waiting = new(source.Visible+source.Hidden), &source.Hidden, &source.Delayed
	case source.Depth() == 0:
		stats.Backlog, stats.InFlight, stats.Waiting = new(0), new(0), new(0)
	case source.Visible > 0:
		stats.Backlog = &source.Visible
	}
	return stats, nil
}

// falseZeros are the queues in which a scan has found letters while SQS counted none.
type falseZeros struct {
	// until has the time by which each one's count has caught up.
	until sync.Map
}

func (z *falseZeros) add(queue string, lag time.Duration) { z.until.Store(queue, time.Now().Add(lag)) }

func (z *falseZeros) forget(queue string) { z.until.Delete(queue) }

func (z *falseZeros) has(queue string) bool {
	until, ok := z.until.Load(queue)
	return ok && time.Now().Before(until.(time.Time))
}
