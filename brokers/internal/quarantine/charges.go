package quarantine

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// charge says that a message is answering for the crashes of its fingerprint. Its twins, which are alike in
// every byte, may have that fingerprint too. If they ran meanwhile, they could kill every process before its trial.
type charge struct {
	since  time.Time
	closed chan struct{}
}

// charges are the open ones, by fingerprint.
type charges struct {
	mu        sync.Mutex
	bySuspect map[string]*charge
}

func (c *charges) open(suspect string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bySuspect == nil {
		c.bySuspect = map[string]*charge{}
	}
	c.bySuspect[suspect] = &charge{since: time.Now(), closed: make(chan struct{})}
}

func (c *charges) close(suspect string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.bySuspect[suspect].closed)
	delete(c.bySuspect, suspect)
}

// of returns nil if there is none.
func (c *charges) of(suspect string) *charge {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.bySuspect[suspect]
}

func (c *charges) suspects() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.bySuspect))
}
