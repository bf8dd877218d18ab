package brokers

import "sync"

// crewLimit is enough writes at once to fill a broker's batches. Each has a
// goroutine, whose stack is far larger than most messages.
const crewLimit = 1024

// A task calls leave, at most once, if it is going to wait for long. It then
// keeps its goroutine and no longer counts against the crew's limit.
type task func(leave func())

// crew runs at most crewLimit tasks at once, and queues the rest in order.
type crew struct {
	// members has each of the goroutines, for their owner to wait on.
	members *sync.WaitGroup

	mu     sync.Mutex
	size   int
	queued []task
}

// busy counts the tasks that are running and have not left.
func (c *crew) busy() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.size
}

// run never blocks.
func (c *crew) run(t task) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.size == crewLimit {
		c.queued = append(c.queued, t)
		return
	}
	c.size++
	c.enlist(t)
}

func (c *crew) enlist(t task) {
	c.members.Go(func() {
		left := false
		leave := func() {
			left = true
			c.enlist(c.next())
		}
		for t != nil {
			if t(leave); left {
				return
			}
			t = c.next()
		}
	})
}

// next returns a queued task or, with none, gives up a place in the crew.
func (c *crew) next() (t task) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.queued) == 0 {
		c.size--
		return nil
	}
	t, c.queued[0], c.queued = c.queued[0], nil, c.queued[1:]
	return t
}
