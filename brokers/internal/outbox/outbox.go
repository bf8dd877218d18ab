// Package outbox gathers a driver's retries and dead letters into batches. It knows
// no broker, and does not learn how a batch ends.
package outbox

import (
	"sync"
	"time"

	"github.com/mulligan/mulligan/internal/wait"
)

// A request costs a broker far more than a message in it does. So a round of batches follows the
// last after spacing, or once fullRound items wait. An item that comes alone waits for neither.
const spacing, fullRound = 10 * time.Millisecond, 128

// Outbox sends together the items that are added for one place at about one time.
// It has goroutines only while it has items.
type Outbox[Place comparable, Item any] struct {
	send    func(Place, []Item)
	running sync.WaitGroup
	full    chan struct{}

	mu sync.Mutex
	// waiting is nil unless a goroutine is going to send it.
	waiting map[Place][]Item
	count   int
}

// New calls send on a goroutine for each batch, so one that is stuck holds up no other.
func New[Place comparable, Item any](send func(Place, []Item)) *Outbox[Place, Item] {
	return &Outbox[Place, Item]{send: send, full: make(chan struct{}, 1)}
}

// Add never blocks.
func (o *Outbox[Place, Item]) Add(to Place, item Item) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.waiting == nil {
		o.waiting = map[Place][]Item{}
		o.running.Go(o.sendRounds)
	}
	o.waiting[to] = append(o.waiting[to], item)
	o.count++
	if o.count == fullRound {
		wait.Signal(o.full)
	}
}

// Wait returns when every send has. Nothing may be added meanwhile.
func (o *Outbox[Place, Item]) Wait() { o.running.Wait() }

func (o *Outbox[Place, Item]) sendRounds() {
	for round := o.take(); len(round) > 0; round = o.take() {
		for to, items := range round {
			o.running.Go(func() { o.send(to, items) })
		}
		select {
		case <-time.After(spacing):
		case <-o.full:
		}
	}
}

func (o *Outbox[Place, Item]) take() (round map[Place][]Item) {
	o.mu.Lock()
	defer o.mu.Unlock()
	round, o.waiting, o.count = o.waiting, nil, 0
	if len(round) > 0 {
		o.waiting = map[Place][]Item{}
	}
	return round
}
