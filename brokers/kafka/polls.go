package kafka

import (
	"time"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
)

// longPollWait is how long a node holds a long poll that finds nothing. It answers as soon as there is a record.
const longPollWait = 3 * time.Second

// polls is a set of kinds of fetch. An assignment has at most one of each at a node.
type polls uint8

const (
	noPoll polls = 0
	// backlogPoll has a partition that is behind, and so is answered at once. It never waits for an idle poll.
	backlogPoll polls = 1 << iota
	// longPoll is all that an idle consumer has.
	longPoll
	// shortPoll is for partitions that catch up during a long poll. The next long poll takes them in.
	shortPoll
)

// next returns the kind for some partitions that have room, or noPoll if they are to join those of a poll that will soon return.
func (running polls) next(behind bool) polls {
	switch {
	case running&backlogPoll != 0:
		return noPoll
	case behind:
		return backlogPoll
	case running&shortPoll != 0:
		return noPoll
	case running&longPoll != 0:
		return shortPoll
	default:
		return longPoll
	}
}

// heldFor is never long where a node would hold back records that it has: until there
// are enough or, on a follower before Kafka 3.4, until the poll's end.
func (running polls) heldFor(cfg *sarama.Config) time.Duration {
	if running == longPoll && cfg.Consumer.Fetch.Min <= 1 && cfg.RackID == "" {
		return max(cfg.Consumer.MaxWaitTime, conn.OnBeat(longPollWait))
	}
	return cfg.Consumer.MaxWaitTime
}
