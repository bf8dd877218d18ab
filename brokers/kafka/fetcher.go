package kafka

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
	"github.com/mulligan/mulligan/brokers/kafka/internal/fetch"
	"github.com/mulligan/mulligan/brokers/kafka/internal/wire"
	"github.com/mulligan/mulligan/internal/wait"
)

// logEvery spaces the reports of a partition that cannot be read.
const logEvery = 10 * time.Second

// partitionFetch is a partition in the hands of one goroutine, which alone moves its position.
type partitionFetch struct {
	*partition
	leaderEpoch int32
	err         error
}

// fetch asks each node, unless it has too many polls, for those of its partitions whose buffers have room.
// The caller holds the stream's lock.
func (a *assignment) fetch() {
	if a.ctx.Err() != nil {
		return
	}
	cluster := a.stream.broker.cluster
	requests := map[string][]*partitionFetch{}
	var leaderless []*partitionFetch
	for _, p := range a.partitions {
		if p.inUse || p.full {
			continue
		}
		addr, epoch, err := cluster.LeaderOf(p.TopicPartition)
		if replica := cluster.NodeAddr(p.replica); replica != "" && epoch == p.locatedIn {
			addr = replica
		}
		if f := (&partitionFetch{p, epoch, err}); err != nil {
			leaderless, p.inUse = append(leaderless, f), true
		} else {
			requests[addr] = append(requests[addr], f)
		}
	}
	a.fetchLater(leaderless)
	for addr, fetches := range requests {
		behind := slices.ContainsFunc(fetches, func(f *partitionFetch) bool { return !f.caughtUp })
		kind := a.polls[addr].next(behind)
		if kind == noPoll {
			continue
		}
		for _, f := range fetches {
			f.inUse = true
		}
		a.polls[addr] |= kind
		a.workers.Go(func() { a.fetchFrom(addr, fetches, kind) })
	}
}

func (a *assignment) fetchFrom(addr string, fetches []*partitionFetch, kind polls) {
	s := a.stream
	held := kind.heldFor(s.broker.cluster.Sarama)
	a.locate(addr, fetches)
	// A partition's failure, or its end, is noted only once this returns.
	if slices.ContainsFunc(fetches, func(f *partitionFetch) bool { return f.err != nil || f.failures.Cause != nil }) {
		held = 0
	}
	a.read(addr, fetches, held)

	s.mu.Lock()
	defer s.mu.Unlock()
	a.polls[addr] &^= kind
	var failed []*partitionFetch
	for _, f := range fetches {
		if f.err != nil {
			failed = append(failed, f)
		} else {
			f.inUse, f.failures = false, conn.Failures{}
		}
	}
	a.fetchLater(failed)
	a.fetch()
}

// fetchLater notes why partitions cannot be read, and lets them be tried again once the
// cluster has been asked who leads them. The caller holds the stream's lock.
func (a *assignment) fetchLater(failed []*partitionFetch) {
	if len(failed) == 0 || a.ctx.Err() != nil {
		return
	}
	s := a.stream
	for _, f := range failed {
		f.failures.Record(f.err)
		f.located, f.replica = false, -1
	}
	if err := a.readFault(); err != nil && time.Since(a.loggedAt) > logEvery {
		a.loggedAt = time.Now()
		s.broker.logger.Error("cannot read from Kafka; trying again", "consumer", s.route.Consumer, "error", err)
	}
	pause := conn.RetryPause
	if time.Since(failed[0].failures.Since) > conn.FailoverTimeout {
		pause = time.Second
	}
	a.workers.Go(func() {
		wait.Sleep(a.ctx, pause)
		a.checkTopics(conn.RecheckAge)
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, f := range failed {
			f.inUse = false
		}
		a.fetch()
	})
}

// readFault names the partition that has been unreadable for longest. The caller holds the stream's lock.
func (a *assignment) readFault() error {
	var worst *partition
	for _, p := range a.partitions {
		if p.failures.Lasting() != nil && (worst == nil || p.failures.Since.Before(worst.failures.Since)) {
			worst = p
		}
	}
	if worst == nil {
		return nil
	}
	cause := worst.failures.Cause
	if errors.Is(cause, sarama.ErrTopicAuthorizationFailed) {
		cause = conn.DeniedOnTopics(sarama.AclOperationRead, worst.Topic)
	}
	return fmt.Errorf("cannot read partition %d of topic %q: %w", worst.Partition, worst.Topic, cause)
}

// read moves one response's records into the buffers of the partitions that have no error.
func (a *assignment) read(addr string, fetches []*partitionFetch, held time.Duration) {
	var wanted []*partitionFetch
	for _, f := range fetches {
		if f.err == nil {
			wanted = append(wanted, f)
		}
	}
	if len(wanted) == 0 {
		return
	}
	cluster := a.stream.broker.cluster
	settings := cluster.Sarama.Consumer
	response, err := conn.PollNode(a.ctx, cluster, addr, conn.ToRead, held, func(node *sarama.Broker) (*sarama.FetchResponse, error) {
		request := fetch.NewRequest(cluster, settings.Fetch.MaxBytes)
		request.MinBytes, request.MaxWaitTime, request.RackID = settings.Fetch.Min, int32(held.Milliseconds()), cluster.Sarama.RackID
		for _, f := range wanted {
			request.AddBlock(f.Topic, f.Partition, f.position, settings.Fetch.Default, f.leaderEpoch)
		}
		return node.Fetch(request)
	})
	for _, f := range wanted {
		switch {
		case err != nil:
			f.err = err
		case response.ThrottleTime > 0 && len(response.Blocks) == 0: // sarama waits that out
		default:
			f.err = a.store(f, response)
		}
	}
}

// store adds one partition's records to its buffer.
func (a *assignment) store(f *partitionFetch, response *sarama.FetchResponse) error {
	block, err := fetch.BlockOf(response, f.TopicPartition)
	if errors.Is(err, sarama.ErrOffsetOutOfRange) {
		return conn.Transient(err) // it passes once the partition is located again
	}
	if err != nil {
		return err
	}
	s, p := a.stream, f.partition
	unread := fetch.Range{TopicPartition: p.TopicPartition, Start: p.position, End: fetch.NoEnd}
	records := fetch.Unpack(block, &unread)
	for _, interceptor := range s.broker.cluster.Sarama.Consumer.Interceptors {
		for _, record := range records {
			s.broker.cluster.Intercept(func() { interceptor.OnConsume(record) })
		}
	}
	borrow := len(records) > 0 && a.mayBorrow(p, records)
	if !borrow {
		for _, record := range records {
			wire.Detach(record)
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if p.position != unread.Start || p.offsets.NextEpoch != f.leaderEpoch+1 {
		a.committer.noteChange()
	}
	p.position, p.offsets.NextEpoch = unread.Start, f.leaderEpoch+1
	p.caughtUp = p.position >= block.LastStableOffset
	if block.PreferredReadReplica >= 0 {
		p.replica = block.PreferredReadReplica
	}
	for _, record := range records {
		p.push(record)
	}
	p.passUnused()
	p.throttle(a.sizer.buffer())
	if len(records) > 0 {
		s.wake()
	}
	return nil
}

func (a *assignment) mayBorrow(p *partition, batch []*sarama.ConsumerMessage) bool {
	bytes := 0
	for _, record := range batch {
		bytes += wire.SizeOf(record)
	}
	s := a.stream
	s.mu.Lock()
	defer s.mu.Unlock()
	wanted := p.tier == 0 && (a.sizer.fast() || a.isFlooded()) && bytes/len(batch) <= largestBorrower
	return a.borrowed.allow(p, batch[len(batch)-1].Offset, bytes, wanted)
}
