package subscription

import "sync"

// writerLimit is enough writes at once to fill a broker's batches. Each has a
// goroutine, whose stack is far larger than most messages.
const writerLimit = 1024

// A task calls leave, at most once, if it is going to wait for long. It then
// keeps its goroutine and no longer counts against the pool's limit.
type task func(leave func())

// writerPool runs at most writerLimit tasks at once, and queues the rest in order.
type writerPool struct {
	// goroutines is for their owner to wait on.
	goroutines *sync.WaitGroup

	mu     sync.Mutex
	size   int
	queued []task
}

// busy counts the tasks that are running and have not left.
func (p *writerPool) busy() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.size
}

// run never blocks.
func (p *writerPool) run(t task) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.size == writerLimit {
		p.queued = append(p.queued, t)
		return
	}
	p.size++
	p.startWriter(t)
}

func (p *writerPool) startWriter(t task) {
	p.goroutines.Go(func() {
		left := false
		leave := func() {
			left = true
			p.startWriter(p.next())
		}
		for t != nil {
			t(leave)
			if left {
				return
			}
			t = p.next()
		}
	})
}

// next returns a queued task or, with none, gives up a place in the pool.
func (p *writerPool) next() (t task) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.queued) == 0 {
		p.size--
		return nil
	}
	t, p.queued[0], p.queued = p.queued[0], nil, p.queued[1:]
	return t
}
