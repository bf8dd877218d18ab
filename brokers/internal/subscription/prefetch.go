package subscription

import (
	"sync"

	"github.com/mulligan/mulligan/brokers/driver"
)

// prefetchBounds tells a stream that prefetches how many deliveries the subscription can use.
type prefetchBounds struct {
	// stream is nil for one that does not.
	stream driver.Prefetcher

	mu          sync.Mutex
	least, most int
}

func (p *prefetchBounds) setLeast(count int) { p.set(&p.least, count) }
func (p *prefetchBounds) setMost(count int)  { p.set(&p.most, count) }

func (p *prefetchBounds) set(bound *int, count int) {
	if p.stream == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if *bound != count {
		*bound = count
		p.stream.Prefetch(p.least, p.most)
	}
}
