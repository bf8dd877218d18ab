package deadletter

import "hash/maphash"

// maxRemembered bounds memory. A process that is killed leaves its letters at the
// head of the queue, so the first ones are those that may have a double.
const maxRemembered = 250_000

// doubles knows a second copy of a letter that a redrive has sent, such as a kill or a
// repeated import leaves in a queue. Its record is the same, down to the time of failure.
type doubles struct {
	seed maphash.Seed
	sent map[uint64]struct{}
}

func newDoubles() doubles { return doubles{maphash.MakeSeed(), map[uint64]struct{}{}} }

// nameOf is 0 for a letter that nothing tells from another that is alike.
func (d doubles) nameOf(entry *Entry) uint64 {
	if entry.Format != "" {
		return 0
	}
	type failure struct {
		id       string
		redrives int
		at       int64
		content  Fingerprint
	}
	return maphash.Comparable(d.seed, failure{entry.ID, entry.Redrives, entry.FailedAt.UnixMilli(), entry.Fingerprint()})
}

// sendOnce passes to send the entries that are no doubles, and returns a result for
// every entry. That of a double is the result of its first copy.
func (d doubles) sendOnce(entries []Entry, send func([]*Entry) []error) []error {
	const sentBefore = -1
	var firsts []*Entry
	places, placeOf := make([]int, len(entries)), make(map[uint64]int, len(entries))
	for i := range entries {
		name := d.nameOf(&entries[i])
		place, inBatch := placeOf[name]
		_, sent := d.sent[name]
		switch {
		case sent:
			place = sentBefore
		case !inBatch || name == 0:
			place, firsts = len(firsts), append(firsts, &entries[i])
			placeOf[name] = place
		}
		places[i] = place
	}

	outcomes, results := send(firsts), make([]error, len(entries))
	for i, place := range places {
		if place != sentBefore {
			results[i] = outcomes[place]
		}
	}
	for name, place := range placeOf {
		if name != 0 && outcomes[place] == nil && len(d.sent) < maxRemembered {
			d.sent[name] = struct{}{}
		}
	}
	return results
}
