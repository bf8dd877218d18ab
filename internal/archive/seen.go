package archive

import (
	"hash/maphash"

	"github.com/mulligan/mulligan/deadletter"
)

// seenSet has the letters that a scan has found in the queue, so that it can
// know them again in the archive.
type seenSet struct {
	seed  maphash.Seed
	named map[uint64]bool
	// unnamed counts by content the letters that get a new id when they are archived.
	unnamed map[uint64]int
}

func newSeenSet() *seenSet {
	return &seenSet{maphash.MakeSeed(), map[uint64]bool{}, map[uint64]int{}}
}

func (s *seenSet) add(entries []deadletter.Entry) {
	for _, entry := range entries {
		if entry.Unnamed {
			s.unnamed[s.content(entry.Letter)]++
		} else {
			s.named[s.name(storedID(entry.ID), &entry.Letter)] = true
			s.named[s.name(secondID(&entry.Letter), &entry.Letter)] = true
		}
	}
}

// has answers yes once for each time that an unnamed letter was seen.
func (s *seenSet) has(entry deadletter.Entry) bool {
	if named := s.named[s.name(entry.ID, &entry.Letter)]; named || len(s.unnamed) == 0 {
		return named
	}
	content := s.content(entry.Letter)
	s.unnamed[content]--
	return s.unnamed[content] >= 0
}

func (s *seenSet) name(id string, letter *deadletter.Letter) uint64 {
	content := letter.Fingerprint()
	return maphash.String(s.seed, id+string(content[:]))
}

func (s *seenSet) content(letter deadletter.Letter) uint64 {
	letter.ID = ""
	text, _ := letter.MarshalJSON() // it cannot fail
	return maphash.Bytes(s.seed, text)
}
