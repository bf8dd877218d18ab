package commitlog

import (
	"encoding/base64"
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"time"
)

const (
	metadataPrefix = "mulligan1:"
	// MetadataLimit is Kafka's default offset.metadata.max.bytes.
	MetadataLimit = 4096
	// metadataBudget is for gaps and holds. It leaves room, after base64, for the
	// prefix and the six other numbers, of which two are short.
	metadataBudget = (MetadataLimit-len(metadataPrefix))/4*3 - 5*binary.MaxVarintLen64
	// holdSize is the most that one hold takes: an index, a count and a time.
	holdSize = 2 + 3 + 5
)

// NoOffset is Kafka's answer for a partition that has no commit.
const NoOffset = -1

// Commit is what a consumer group stores for one partition.
type Commit struct {
	Offset   int64
	Metadata string
}

// OwnerState is what a commit tells the next owner of the one that made it.
type OwnerState int

const (
	// stopped: the owner ended in good order.
	stopped OwnerState = iota
	// running: if this is its last commit, it died, perhaps of a record that it had
	// begun since. The next owner must take care.
	running
	// runningWithOffset is read as running. It has a time and an offset in place of the epoch.
	runningWithOffset
)

// Commit returns the lowest unfinished offset, which any client can resume
// from, and metadata that tells a Mulligan client the rest.
func (o *Offsets) Commit(s OwnerState) Commit {
	if len(o.Open) == 0 && s == stopped && o.NextEpoch == 0 {
		return Commit{Offset: o.Next}
	}
	data := make([]byte, 0, o.gapBytes+5*binary.MaxVarintLen64)
	put := func(numbers ...int64) {
		for _, n := range numbers {
			data = binary.AppendUvarint(data, uint64(max(n, 0)))
		}
	}
	put(int64(s), int64(o.NextEpoch), int64(len(o.Open)))
	previous := int64(0)
	for _, offset := range o.Open {
		put(offset - previous)
		previous = offset
	}
	put(o.Next - previous)

	// Only records that were begun before the ordering was strict can lack room.
	room := (metadataBudget - o.gapBytes) / holdSize
	for i := 0; i < len(o.Open) && len(o.Holds) > 0 && room > 0; i++ {
		if h, held := o.Holds[o.Open[i]]; held {
			put(int64(i), int64(min(h.Spent, maxSpent)), min(h.Due.Add(time.Second-1).Unix(), maxDue))
			room--
		}
	}

	c := Commit{o.Next, metadataPrefix + base64.RawURLEncoding.EncodeToString(data)}
	if len(o.Open) > 0 {
		c.Offset = o.Open[0]
	}
	return c
}

// Restore is the inverse of [Offsets.Commit]. Metadata that is foreign, damaged or meant
// for another offset is ignored, which repeats records and loses none.
func Restore(c Commit) (Offsets, OwnerState) {
	if o, s, ok := ParseMetadata(c); ok {
		return o, s
	}
	return Offsets{Next: c.Offset, Seen: c.Offset}, stopped
}

// Bounds on the numbers in a hold, which keep it within holdSize.
const maxSpent, maxDue = 1<<21 - 1, 1<<35 - 1

// ParseMetadata is like [Restore], and reports whether the metadata is Mulligan's and sound.
func ParseMetadata(c Commit) (o Offsets, s OwnerState, ok bool) {
	numbers, ok := parseNumbers(c.Metadata)
	if len(numbers) > 2 && numbers[0] == int64(runningWithOffset) {
		numbers = slices.Replace(numbers, 1, 3, 0)
	}
	if !ok || len(numbers) < 4 || numbers[0] > int64(runningWithOffset) || numbers[2] > int64(len(numbers)-4) {
		return o, s, false
	}
	s, o.NextEpoch = min(OwnerState(numbers[0]), running), int32(min(numbers[1], math.MaxInt32))
	gaps, holds := numbers[3:4+numbers[2]], numbers[4+numbers[2]:]

	for i, gap := range gaps {
		if gap > math.MaxInt64-1-o.Next || i > 0 && gap == 0 {
			return o, s, false
		}
		o.Next += gap
		if i == len(gaps)-1 {
			break
		}
		o.Open = append(o.Open, o.Next)
		if i > 0 {
			o.gapBytes += varintSize(gap)
		}
	}
	for ; len(holds) >= 3 && holds[0] < int64(len(o.Open)) && holds[1] <= maxSpent && holds[2] <= maxDue; holds = holds[3:] {
		o.Hold(o.Open[holds[0]], Hold{Spent: int(holds[1]), Due: time.Unix(holds[2], 0)})
	}
	o.Seen = c.Offset
	return o, s, gaps[0] == c.Offset && len(holds) == 0 && o.gapBytes+len(o.Holds)*holdSize <= metadataBudget
}

func parseNumbers(metadata string) (numbers []int64, ok bool) {
	text, ours := strings.CutPrefix(metadata, metadataPrefix)
	data, err := base64.RawURLEncoding.DecodeString(text)
	if !ours || err != nil {
		return nil, false
	}
	for len(data) > 0 {
		number, size := binary.Uvarint(data)
		if size <= 0 || number > math.MaxInt64 {
			return nil, false
		}
		numbers, data = append(numbers, int64(number)), data[size:]
	}
	return numbers, true
}

// HasStopped reports whether the owner left in good order, or there has been none.
func (s OwnerState) HasStopped() bool { return s == stopped }
