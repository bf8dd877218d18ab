package kafka

import (
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
	"github.com/mulligan/mulligan/brokers/kafka/internal/fetch"
)

// locate checks the position of each partition that has a new leader, or has failed,
// against the log, which retention may have cut at one end or an election at the other.
func (a *assignment) locate(addr string, fetches []*partitionFetch) {
	var unsure []*partitionFetch
	var partitions []conn.TopicPartition
	for _, f := range fetches {
		if !f.located || f.locatedIn != f.leaderEpoch {
			unsure, partitions = append(unsure, f), append(partitions, f.TopicPartition)
		}
	}
	if len(unsure) == 0 {
		return
	}
	cluster := a.stream.broker.cluster
	starts := fetch.ListOffsets(a.ctx, cluster, addr, partitions, sarama.OffsetOldest)
	ends := fetch.ListOffsets(a.ctx, cluster, addr, partitions, sarama.OffsetNewest)
	for i, f := range unsure {
		switch {
		case starts[i].Err != nil:
			f.err = starts[i].Err
		case ends[i].Err != nil:
			f.err = ends[i].Err
		default:
			f.err = a.locateIn(fetch.Range{TopicPartition: f.TopicPartition, Start: starts[i].Offset, End: ends[i].Offset}, addr, f)
		}
	}
}

func (a *assignment) locateIn(log fetch.Range, addr string, f *partitionFetch) error {
	s, p := a.stream, f.partition
	s.mu.Lock()
	reached, epoch := max(p.position, p.offsets.Next), p.offsets.NextEpoch-1
	s.mu.Unlock()
	// A node that was frozen or cut off still takes itself for the leader, and its log ends
	// early. Each node is asked in turn, so if that lasts, the commit came from another cluster.
	behind := f.leaderEpoch >= 0 && f.leaderEpoch < epoch
	if !behind {
		p.behindSince = time.Time{}
	}
	if behind && p.behindSince.IsZero() {
		p.behindSince = time.Now()
	}
	if behind && time.Since(p.behindSince) < conn.FailoverTimeout {
		return fmt.Errorf("%s leads in epoch %d, and the group has read from a later leader: %w", addr, f.leaderEpoch, sarama.ErrFencedLeaderEpoch)
	}

	// Below intact, the log has the records that the group has read.
	intact := reached
	switch {
	case epoch >= 0 && f.leaderEpoch > epoch:
		var err error
		read := fetch.Range{TopicPartition: p.TopicPartition, Start: log.Start, End: min(reached, log.End)}
		if intact, err = fetch.FirstWrittenAfter(a.ctx, s.broker.cluster, addr, read, epoch, f.leaderEpoch); err != nil {
			return err
		}
	case p.position > log.End:
		intact = log.Start
	case reached > log.End:
		intact = p.position
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if intact < reached && p.begun {
		// Records in hand have the offsets of others now. The next assignment starts afresh, and finds this again.
		a.cancel(errRejoin)
		return conn.Transient(errRejoin)
	}
	if intact < reached {
		s.broker.logger.Error("Kafka has dropped the end of a partition, as after an unclean election; reading the records that took its place",
			"consumer", s.route.Consumer, "topic", p.Topic, "partition", p.Partition, "from", intact, "had_reached", reached)
		p.rewind(intact)
	}
	missed := p.skipDeleted(log.Start)
	if missed > 0 {
		s.missed.Add(missed)
		s.broker.logger.Error("Kafka deleted records before this consumer had finished them; raise the topic's retention",
			"consumer", s.route.Consumer, "topic", p.Topic, "partition", p.Partition, "missed", missed, "resuming_at", log.Start)
	}
	if !p.begun && len(p.offsets.Open) == 0 && p.offsets.Next == log.End {
		p.crashes.RuleOut()
	}
	p.located, p.locatedIn = true, f.leaderEpoch
	a.committer.noteChange()
	return nil
}
