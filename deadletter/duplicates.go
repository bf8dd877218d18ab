package deadletter

import "hash/maphash"

// maxRemembered bounds memory. A process that is killed leaves its letters at the
// head of the queue, so the first ones are those that may have a duplicate.
const maxRemembered = 250_000

// duplicates knows a second copy of a letter that a redrive has sent, such as a kill or a
// repeated import leaves in a queue. Its record is the same, down to the time of failure.
type duplicates struct {
	seed maphash.Seed
	sent map[uint64]struct{}
}

func newDuplicates() duplicates { return duplicates{maphash.MakeSeed(), map[uint64]struct{}{}} }

// keyOf is 0 for a letter that nothing tells from another that is alike.
func (d duplicates) keyOf(entry *Entry) uint64 {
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

// sendOnce passes to send the entries that are no duplicates, and returns a result for
// every entry. That of a duplicate is the result of its first copy.
func (d duplicates) sendOnce(entries []Entry, send func([]*Entry) []error) []error {
	const sentBefore = -1
	var firsts []*Entry
	places, placeOf := make([]int, len(entries)), make(map[uint64]int, len(entries))
	for i := range entries {
		key := d.keyOf(&entries[i])
		place, inBatch := placeOf[key]
		_, sent := d.sent[key]
		switch {
		case sent:
			place = sentBefore
		case !inBatch || key == 0:
			place, firsts = len(firsts), append(firsts, &entries[i])
			placeOf[key] = place
		}
		places[i] = place
	}

	outcomes, results := send(firsts), make([]error, len(entries))
	for i, place := range places {
		if place != sentBefore {
			results[i] = outcomes[place]
		}
	}
	for key, place := range placeOf {
		if key != 0 && outcomes[place] == nil && len(d.sent) < maxRemembered {
			d.sent[key] = struct{}{}
		}
	}
	return results
}
