package scan

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"maps"
	"slices"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
	"github.com/mulligan/mulligan/brokers/kafka/internal/fetch"
)

// witness ties a removal to its topic where the cluster has no topic ids: the removal
// applies only while this record is in its place. It is a letter at or after the
// removal's last, so retention deletes it only once they are all gone.
type witness struct {
	Offset int64  `json:"offset"`
	Hash   string `json:"hash"`
}

func witnessOf(record *sarama.ConsumerMessage) witness {
	hash := sha256.New()
	number := func(n int64) { hash.Write(binary.BigEndian.AppendUint64(nil, uint64(n))) }
	field := func(data []byte) {
		number(int64(len(data)))
		hash.Write(data)
	}
	number(record.Timestamp.UnixMilli())
	field(record.Key)
	field(record.Value)
	for _, header := range record.Headers {
		field(header.Key)
		field(header.Value)
	}
	return witness{record.Offset, hex.EncodeToString(hash.Sum(nil)[:16])}
}

// checkWitnesses adds to what is removed in snap the spans whose witnesses are in place.
func (s *Scanner) checkWitnesses(ctx context.Context, snap *snapshot, unverified map[removalScope]spans) error {
	// Last first, since a merged removal then spares reading the witnesses of those that it replaced.
	order := slices.SortedFunc(maps.Keys(unverified), func(a, b removalScope) int { return cmp.Compare(b.witness.Offset, a.witness.Offset) })
	var now []fetch.Range
	for _, at := range order {
		if snap.removed[at.partition].covers(unverified[at]) {
			snap.witnessInPlace[at] = true
			continue
		}
		var err error
		if now == nil {
			// A removal may be newer than the snapshot's ranges.
			if now, err = fetch.Ranges(ctx, s.cluster, snap.topic); err != nil {
				return err
			}
		}
		found, err := witnessAt(ctx, s.cluster, now, at.partition, at.witness.Offset)
		if err != nil {
			return err
		}
		if found == (witness{}) {
			continue
		}
		snap.witnessInPlace[at] = found == at.witness
		if snap.witnessInPlace[at] {
			snap.removed[at.partition] = snap.removed[at.partition].with(unverified[at]).merged()
			snap.lastWitness[at.partition] = cmp.Or(snap.lastWitness[at.partition], found)
		}
	}
	return nil
}

// witnessAt returns the zero witness where there is no record to read.
func witnessAt(ctx context.Context, cluster *conn.Cluster, ranges []fetch.Range, partition int32, offset int64) (witness, error) {
	i := slices.IndexFunc(ranges, func(r fetch.Range) bool { return r.Partition == partition && r.Start <= offset && offset < r.End })
	if i < 0 {
		return witness{}, nil
	}
	records, err := fetch.Read(ctx, cluster, &fetch.Range{TopicPartition: ranges[i].TopicPartition, Start: offset, End: offset + 1})
	if err != nil || len(records) == 0 {
		return witness{}, err
	}
	return witnessOf(records[0]), nil
}
