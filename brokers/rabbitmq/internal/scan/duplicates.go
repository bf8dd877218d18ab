package scan

import (
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/wire"
)

// A scan that dies between a copy and the removal leaves both in the queue, the
// source first and with one more return. A later scan that meets the two drops
// the copy. It never drops a source for its copy, so two scans at once cannot
// each drop what the other relies on.

// maxSources bounds memory. A killed scan's letters return to the front of the queue.
const maxSources = 100_000

// duplicates finds the copies whose sources a scan has met.
type duplicates struct {
	// met has the returns of each possible source, by its name.
	met map[string]int64
	// tags are those of the duplicates that have yet to be acknowledged.
	tags map[*page][]uint64
}

// dropIfDuplicate reports whether s is a duplicate, and if so schedules its removal.
func (c *cursor) dropIfDuplicate(p *page, s *wire.Stored) bool {
	d, from := &c.duplicates, s.Info.Source
	returnsNow, met := d.met[from.Name]
	duplicate := met && returnsNow > from.Returns && !s.Info.IsFrom(c.id)
	if returns, _ := wire.DeliveryCount(&s.Delivery); returns > 0 && len(d.met) < maxSources {
		if own := s.AsSource(); own.Name != "" {
			d.met[own.Name] = own.Returns
		}
	}
	if !duplicate {
		return false
	}
	delete(d.met, from.Name) // of originals that are alike, each stands for one copy
	d.tags[p] = append(d.tags[p], s.DeliveryTag)
	return true
}
