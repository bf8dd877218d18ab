package subscription

import "sync"

// taskLimit bounds the goroutines that slow hooks can take.
const taskLimit = 1024

// taskPool runs at most taskLimit tasks at once, and queues the rest in order. It starts
// one goroutine at a time, so that quick tasks share a few and slow ones each get their own.
type taskPool struct {
	// goroutines is for their owner to wait on.
	goroutines *sync.WaitGroup

	mu   sync.Mutex
	size int
	// starting is set while a new goroutine has yet to look at the queue.
	starting bool
	queued   []func()
}

// run never blocks.
func (p *taskPool) run(task func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.queued = append(p.queued, task)
	p.grow()
}

func (p *taskPool) grow() {
	if len(p.queued) == 0 || p.starting || p.size == taskLimit {
		return
	}
	p.size, p.starting = p.size+1, true
	p.goroutines.Go(func() {
		for task := p.next(true); task != nil; task = p.next(false) {
			task()
		}
	})
}

// next returns a queued task or, with none, gives up a place in the pool.
func (p *taskPool) next(first bool) (task func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.starting = p.starting && !first
	if len(p.queued) == 0 {
		p.size--
		return nil
	}
	task, p.queued[0], p.queued = p.queued[0], nil, p.queued[1:]
	p.grow()
	return task
}
