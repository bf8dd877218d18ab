package kafka

import (
	"time"

	"github.com/IBM/sarama"
)

// Bytes that one stream keeps in memory, shared evenly among its partitions of a topic.
const (
	retryBuffer = 1 << 20
	// retryWindow is for the records of one retry topic that wait to fall due.
	retryWindow = 8 << 20
)

type place struct {
	topic     string
	partition int32
}

// partition is one claimed partition. Its stream's lock guards it.
type partition struct {
	place
	// rung is 0 for the source topic.
	rung time.Duration
	// siblings is how many partitions of the topic this member has.
	siblings int

	// fetched are the records that have yet to be offered to offsets.
	fetched      []*sarama.ConsumerMessage
	fetchedBytes int
	paused       bool
	waitingBytes int
	// blocked is set while the next record waits for room in the commit.
	blocked bool

	offsets   offsets
	committed commit
	crashes   crashTracker
	// openKeys counts the open records of each key, under strict ordering alone.
	openKeys map[string]int
}

func (p *partition) resume(from commit) {
	var inherited ownerState
	p.offsets, inherited = restore(from)
	p.crashes = newCrashTracker(inherited, p.offsets)
}

func (p *partition) push(record *sarama.ConsumerMessage) {
	p.fetched = append(p.fetched, record)
	p.fetchedBytes += sizeOf(record)
}

// pop begins the next unfinished record, if there is one and there is room for it.
func (p *partition) pop() *sarama.ConsumerMessage {
	for len(p.fetched) > 0 {
		record := p.fetched[0]
		admission := p.offsets.begin(record.Offset, p.keysWith(record))
		p.blocked = admission == noRoom
		if p.blocked {
			return nil
		}
		p.fetched[0], p.fetched = nil, p.fetched[1:]
		p.fetchedBytes -= sizeOf(record)
		if admission == admitted {
			p.countKey(record, 1)
			return record
		}
	}
	return nil
}

func (p *partition) keysWith(record *sarama.ConsumerMessage) int {
	if p.openKeys == nil || p.openKeys[string(keyOf(record))] > 0 {
		return len(p.openKeys)
	}
	return len(p.openKeys) + 1
}

func (p *partition) countKey(record *sarama.ConsumerMessage, change int) {
	if p.openKeys == nil || len(keyOf(record)) == 0 {
		return
	}
	key := string(keyOf(record))
	if p.openKeys[key] += change; p.openKeys[key] == 0 {
		delete(p.openKeys, key)
	}
}

func (p *partition) windowHasRoom() bool {
	return p.waitingBytes < retryWindow/p.siblings
}

// throttle fetches only while the buffer has room. Leaving records in sarama's
// channel would do that too, but stalls every partition on the same node.
func (p *partition) throttle(group sarama.ConsumerGroup, buffer int) {
	if p.rung > 0 {
		buffer = retryBuffer
	}
	full := p.fetchedBytes > buffer/p.siblings
	if full == p.paused {
		return
	}
	p.paused = full
	if only := map[string][]int32{p.topic: {p.partition}}; full {
		group.Pause(only)
	} else {
		group.Resume(only)
	}
}
