package kafka

import (
	"time"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/kafka/internal/commitlog"
	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
	"github.com/mulligan/mulligan/brokers/kafka/internal/wire"
)

// Bytes that one stream keeps in memory, shared evenly among its partitions of a topic.
const (
	retryBuffer = 1 << 20
	// retryWindow is for the records of one retry topic that wait to fall due.
	retryWindow = 8 << 20
)

// partition is one claimed partition. Its stream's lock guards it.
type partition struct {
	conn.TopicPartition
	// tier is 0 for the source topic.
	tier time.Duration
	// sharedBy is how many partitions of the topic this member has.
	sharedBy int

	// position is the next offset to fetch, or NoOffset until the log's start is known.
	position int64
	// inUse is set while a goroutine fetches it, or waits to try again.
	inUse bool
	// located says that position has been checked against the log of the leader of epoch locatedIn.
	located   bool
	locatedIn int32
	// behindSince is zero unless the leader's epoch is older than the one that was read from.
	behindSince time.Time
	// replica is the node that the leader has named for this rack, or -1.
	replica  int32
	failures conn.Failures
	// caughtUp is set if the last fetch left no record on the node.
	caughtUp bool
	// begun is set once this assignment has fetched a record.
	begun bool

	// fetched are the records that have yet to be offered to offsets.
	fetched      []*sarama.ConsumerMessage
	fetchedBytes int
	// full is set while nothing more is fetched.
	full         bool
	waitingBytes int
	// blocked is set while the next record waits for room in the commit.
	blocked bool

	offsets   commitlog.Offsets
	committed commitlog.Commit
	crashes   commitlog.CrashTracker
	// openKeys counts the open records of each key, under strict ordering alone.
	openKeys map[string]int
}

func newPartition(at conn.TopicPartition, from commitlog.Commit) *partition {
	o, inherited := commitlog.Restore(from)
	return &partition{TopicPartition: at, position: from.Offset, replica: -1, committed: from, offsets: o, crashes: commitlog.NewCrashTracker(inherited, o)}
}

// rewind forgets the records from offset on, which the log has lost.
func (p *partition) rewind(offset int64) {
	p.offsets.ForgetFrom(offset)
	p.crashes.ForgetFrom(offset)
	p.position = min(p.position, offset)
}

// skipDeleted moves up to the log's start, and returns how many unfinished offsets that passes.
func (p *partition) skipDeleted(start int64) (missed int64) {
	if p.position >= start {
		return 0
	}
	if p.position != commitlog.NoOffset {
		missed = p.offsets.UnfinishedBetween(p.position, start)
	}
	p.position = start
	p.passUnused()
	return missed
}

// passUnused lets the commit move past the offsets that hold no record, such as a transaction's marker.
func (p *partition) passUnused() {
	if len(p.fetched) == 0 {
		p.offsets.SkipTo(p.position)
	}
}

func (p *partition) push(record *sarama.ConsumerMessage) {
	p.fetched, p.begun = append(p.fetched, record), true
	p.fetchedBytes += wire.SizeOf(record)
}

// pop begins the next unfinished record, if there is one and there is room for it.
func (p *partition) pop() *sarama.ConsumerMessage {
	for len(p.fetched) > 0 {
		record := p.fetched[0]
		admission := p.offsets.Begin(record.Offset, p.keysWith(record))
		p.blocked = admission == commitlog.NoRoom
		if p.blocked {
			return nil
		}
		p.fetched[0], p.fetched = nil, p.fetched[1:]
		p.fetchedBytes -= wire.SizeOf(record)
		p.passUnused()
		if admission == commitlog.Admitted {
			p.countKey(record, 1)
			return record
		}
	}
	return nil
}

func (p *partition) keysWith(record *sarama.ConsumerMessage) int {
	if p.openKeys == nil || p.openKeys[string(wire.KeyOf(record))] > 0 {
		return len(p.openKeys)
	}
	return len(p.openKeys) + 1
}

func (p *partition) countKey(record *sarama.ConsumerMessage, change int) {
	if p.openKeys == nil || len(wire.KeyOf(record)) == 0 {
		return
	}
	key := string(wire.KeyOf(record))
	p.openKeys[key] += change
	if p.openKeys[key] == 0 {
		delete(p.openKeys, key)
	}
}

func (p *partition) windowHasRoom() bool {
	return p.waitingBytes < retryWindow/p.sharedBy
}

// throttle stops the fetching while the partition has more than its share of buffer.
func (p *partition) throttle(buffer int) {
	if p.tier > 0 {
		buffer = retryBuffer
	}
	p.full = p.fetchedBytes > buffer/p.sharedBy
}
