// Package commitlog is what a group's commit says about one partition: which records
// are finished, which are held, and whether the last owner crashed. It does no I/O
// and knows no client library. Package kafka sends the commits, in commit.go.
package commitlog

import (
	"math/bits"
	"slices"
	"time"
)

// Offsets tracks which records of one partition are finished, though they
// finish in any order. Every offset below Next is, except those in Open.
// Offsets need not be consecutive: compaction and transactions leave gaps.
type Offsets struct {
	Next int64
	// Open is sorted.
	Open []int64
	// gapBytes is the encoded size of the distances between neighbours in Open.
	// Finishing a record never raises it, so Begin alone has to guard the limit.
	gapBytes int
	// Seen is the offset after the last record that this owner has been offered.
	Seen int64
	// Holds has the open records that wait in their place.
	Holds map[int64]Hold
	// NextEpoch follows that of the leader from which the records were read, and is 0
	// if that is not known. What was written from then on is not what was read.
	NextEpoch int32
}

// Hold is the count and the due time of a record that waits in its place.
type Hold struct {
	Spent int
	Due   time.Time
}

// Admission is what Begin makes of a record.
type Admission int

// The results of [Offsets.Begin].
const (
	Admitted        Admission = iota
	AlreadyFinished           // by an earlier owner
	NoRoom                    // in the metadata: offer the record again when another has finished
)

// Begin is offered each record of the partition, in order. keys is how many
// keys would then have an open record, each of which may come to need a hold.
func (o *Offsets) Begin(offset int64, keys int) Admission {
	o.dropMissing(offset)
	if offset < o.Next {
		o.Seen = offset + 1
		if _, unfinished := slices.BinarySearch(o.Open, offset); unfinished {
			return Admitted
		}
		return AlreadyFinished
	}

	cost := 0
	if len(o.Open) > 0 {
		cost = varintSize(offset - o.Open[len(o.Open)-1])
	}
	if o.gapBytes+cost+keys*holdSize > metadataBudget {
		return NoRoom
	}
	o.Open, o.gapBytes = append(o.Open, offset), o.gapBytes+cost
	o.Next, o.Seen = offset+1, offset+1
	return Admitted
}

// dropMissing finishes an earlier owner's records below offset that have not been
// offered, and so have been deleted.
func (o *Offsets) dropMissing(offset int64) {
	for o.Seen < o.Next {
		i, _ := slices.BinarySearch(o.Open, o.Seen)
		if i == len(o.Open) || o.Open[i] >= offset {
			return
		}
		o.Finish(o.Open[i])
	}
}

// SkipTo notes that there is no record left to offer below offset.
func (o *Offsets) SkipTo(offset int64) {
	o.dropMissing(offset)
	o.Next, o.Seen = max(o.Next, offset), max(o.Seen, offset)
}

// ForgetFrom makes the records from offset on unread.
func (o *Offsets) ForgetFrom(offset int64) {
	for len(o.Open) > 0 && o.Open[len(o.Open)-1] >= offset {
		o.Finish(o.Open[len(o.Open)-1])
	}
	o.Next, o.Seen = min(o.Next, offset), min(o.Seen, offset)
}

// Finished is false of a record that is open or unread.
func (o *Offsets) Finished(offset int64) bool { return o.UnfinishedBetween(offset, offset+1) == 0 }

// UnfinishedBetween counts the offsets from start up to, and without, end that are open or unread.
func (o *Offsets) UnfinishedBetween(start, end int64) int64 {
	first, _ := slices.BinarySearch(o.Open, start)
	last, _ := slices.BinarySearch(o.Open, end)
	return int64(last-first) + max(end-max(start, o.Next), 0)
}

// Finish lets the commit pass an open record. It ignores any other offset.
func (o *Offsets) Finish(offset int64) {
	i, found := slices.BinarySearch(o.Open, offset)
	if !found {
		return
	}
	hasBefore, hasAfter := i > 0, i+1 < len(o.Open)
	if hasBefore {
		o.gapBytes -= varintSize(offset - o.Open[i-1])
	}
	if hasAfter {
		o.gapBytes -= varintSize(o.Open[i+1] - offset)
	}
	if hasBefore && hasAfter {
		o.gapBytes += varintSize(o.Open[i+1] - o.Open[i-1])
	}
	if i < len(o.Open)/2 { // the oldest tend to finish first, and moving the rest would cost far more
		copy(o.Open[1:], o.Open[:i])
		o.Open = o.Open[1:]
	} else {
		o.Open = slices.Delete(o.Open, i, i+1)
	}
	delete(o.Holds, offset)
}

func varintSize(n int64) int { return (bits.Len64(uint64(n)|1) + 6) / 7 }

// Hold stores h in the commit until the record is finished.
func (o *Offsets) Hold(offset int64, h Hold) {
	if o.Holds == nil {
		o.Holds = map[int64]Hold{}
	}
	o.Holds[offset] = h
}
