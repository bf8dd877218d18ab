package console

import (
	"context"
	"sync"
	"time"

	"github.com/mulligan/mulligan/brokers"
)

const (
	// An answer is shown for this long, which spans a page's updates, and an error for longer.
	answerLife, errorLife = 15 * time.Second, time.Minute
	// probePatience is all that a slow broker can add to a page.
	probePatience = 100 * time.Millisecond
	probeTimeout  = 10 * time.Second
	// healthInterval spares the brokers, since some limit how often they may be asked.
	healthInterval = 10 * time.Second
)

// probe asks a broker one question in the background, when pages want the answer.
type probe[T any] struct {
	crew *crew
	ask  func(context.Context) (T, error)
	// interval is how long an answer serves before the question is asked again.
	interval time.Duration

	mu                  sync.Mutex
	last                reading[T]
	answered, forgotten time.Time
	// waited ends when the question in flight is answered, or has had its patience.
	// It is nil while none is in flight.
	waited context.Context
}

type reading[T any] struct {
	Value T
	Err   error
	Asked time.Time
	// Pending is set while there is no recent answer.
	Pending bool
}

// begin asks again if it is time to. The function that it returns waits a
// moment for the answer, and gives the latest.
func (p *probe[T]) begin() func() reading[T] {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waited == nil && time.Since(p.answered) >= p.interval {
		waited, done := context.WithTimeout(context.Background(), probePatience)
		p.waited = waited
		if !p.crew.start(func() { p.refresh(); done() }) {
			done()
		}
	}
	waited := p.waited
	return func() reading[T] {
		if waited != nil {
			<-waited.Done()
		}
		return p.latest()
	}
}

func (p *probe[T]) refresh() {
	asked := time.Now()
	value, err := p.ask(p.crew.ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.last, p.answered, p.waited = reading[T]{Value: value, Err: err, Asked: asked}, time.Now(), nil
}

func (p *probe[T]) latest() reading[T] {
	p.mu.Lock()
	defer p.mu.Unlock()
	life := answerLife
	if p.last.Err != nil {
		life = errorLife
	}
	if time.Since(p.answered) > life || p.last.Asked.Before(p.forgotten) {
		return reading[T]{Pending: true}
	}
	return p.last
}

// forget drops the answers, even one on its way, that a change has outdated.
func (p *probe[T]) forget() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.forgotten = time.Now()
}

func (h *Handler) ping(ctx context.Context) (struct{}, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	return struct{}{}, h.client.Health(ctx)
}

func (h *Handler) measure(ctx context.Context, consumer string) (stats brokers.Stats, err error) {
	err = h.source.betweenScans(ctx, consumer, func() (err error) {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		stats, err = h.client.Stats(ctx, consumer)
		return err
	})
	return stats, err
}
