package kafka

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/outbox"
	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
	"github.com/mulligan/mulligan/brokers/kafka/internal/group"
	"github.com/mulligan/mulligan/brokers/kafka/internal/wire"
	"github.com/mulligan/mulligan/internal/timeline"
	"github.com/mulligan/mulligan/internal/wait"
)

// rebalanceGrace is how long a rebalance waits for cancelled handlers and for
// writes in progress. What they finish by then, the next owner does not repeat.
const rebalanceGrace = 5 * time.Second

// assignment is the ownership of some partitions, from one rebalance to the next.
// Its stream's lock guards it.
type assignment struct {
	stream     *stream
	generation group.Generation
	// ctx ends when the partitions are being taken away, and writing once they may have another owner.
	ctx, writing context.Context
	cancel       context.CancelCauseFunc
	endWriting   context.CancelFunc
	// committing lasts until the last commit, which the coordinator refuses if it comes too late.
	committing context.Context
	// confirmedAt is when the last heartbeat that was answered was sent.
	confirmedAt atomic.Pointer[time.Time]
	partitions  map[conn.TopicPartition]*partition
	committer   *committer
	outbox      *outbox.Outbox[destination, pendingCopy]
	// workers end with ctx.
	workers sync.WaitGroup

	// polls is by the node's address.
	polls    map[string]polls
	loggedAt time.Time

	sources, retries []*partition
	sizer            bufferSizer
	borrowed         borrowLimiter
	// turn is the source partition that is served first next time.
	turn int
	// odd is 0 and 1 in turn, and says who gets the odd place in a take.
	odd     int
	waiting timeline.Timeline[*delivery]
	// othersRetries has the other groups' retries that are due, by group.
	othersRetries map[string][]*delivery
	othersDue     chan struct{}
	// lackedTier has the tier that a retry would have taken, had its topic been read.
	lackedTier chan time.Duration
	// unconfirmed counts copies towards manyCopies.
	unconfirmed int
	// sinceCommit counts deliveries towards commitEvery.
	sinceCommit int
	// ending is set for the last commit.
	ending bool
	// unsettled counts the deliveries that the subscriber holds.
	unsettled sync.WaitGroup
}

// runAssignment runs one assignment, and returns why it ended. joined ends it in good order, and life at once.
func (s *stream) runAssignment(life, joined context.Context, g group.Generation) error {
	a := &assignment{
		stream: s, generation: g, partitions: map[conn.TopicPartition]*partition{}, polls: map[string]polls{},
		othersRetries: map[string][]*delivery{}, othersDue: make(chan struct{}, 1), lackedTier: make(chan time.Duration, 1),
	}
	a.confirmedAt.Store(new(time.Now()))
	a.committer, a.outbox = newCommitter(a), outbox.New(a.writeCopies)
	a.ctx, a.cancel = context.WithCancelCause(joined)
	defer a.cancel(nil)

	var heartbeats sync.WaitGroup
	defer heartbeats.Wait()
	committing, endCommitting := context.WithCancel(life)
	defer endCommitting()
	a.committing = committing
	a.writing, a.endWriting = context.WithCancel(committing)
	heartbeats.Go(func() { a.keepLease(committing) })

	if err := a.start(); err != nil {
		return cmp.Or(context.Cause(a.ctx), err)
	}
	s.setState(a, nil)
	<-a.ctx.Done()
	cause := context.Cause(a.ctx)
	if joined.Err() == nil && !errors.Is(cause, errRejoin) {
		s.setState(a, cause) // the last commit may take long
	}

	err := a.end()
	if err != nil {
		s.broker.logger.Warn("cannot commit before giving up the partitions; some handled records will be delivered again",
			"consumer", s.route.Consumer, "error", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.assignment, s.uncommitted = nil, err
	return cause
}

func (a *assignment) start() error {
	s := a.stream
	if s.starts != nil {
		if err := a.commitStart(); err != nil {
			return err
		}
	}
	commits, err := s.member.Coordinator.FetchCommits(a.ctx, a.generation.Claims)
	if err != nil {
		return err
	}
	for at, committed := range commits {
		p := newPartition(at, committed)
		p.tier, p.sharedBy = s.tiers[at.Topic], len(a.generation.Claims[at.Topic])
		if s.route.Ordering == driver.OrderStrict {
			p.openKeys = map[string]int{}
		}
		a.partitions[at] = p
		if p.tier == 0 {
			a.sources = append(a.sources, p)
		} else {
			a.retries = append(a.retries, p)
		}
	}
	go a.committer.run()
	a.workers.Go(a.watchTopics)
	a.workers.Go(a.watchRetryTopics)
	a.workers.Go(a.checkOwners)
	s.mu.Lock()
	defer s.mu.Unlock()
	a.fetch()
	return nil
}

// take hands out up to limit deliveries: the retries that are due, and an even
// share from each source partition. Retries get half while there are both, so
// that a large redrive does not hold up new messages. commitFirst says that the
// group must know of them before they run.
func (a *assignment) take(limit int) (taken []driver.Delivery, commitFirst bool) {
	now := time.Now()
	handOut := func(d *delivery) {
		first := d.partition.crashes.HandOut()
		taken, commitFirst = append(taken, d), commitFirst || first
	}
	for _, p := range a.retries {
		a.readAhead(p, now)
	}
	takeDue := func(upTo int) {
		for len(taken) < upTo {
			d, ok := a.waiting.Pop(now)
			if !ok {
				break
			}
			if d.owner != "" {
				a.othersRetries[d.owner] = append(a.othersRetries[d.owner], d)
				wait.Signal(a.othersDue)
				continue
			}
			d.partition.waitingBytes -= wire.SizeOf(d.record)
			handOut(d)
		}
	}
	a.odd = 1 - a.odd
	takeDue((limit + a.odd) / 2)
	for idle := 0; len(taken) < limit && idle < len(a.sources); a.turn = (a.turn + 1) % len(a.sources) {
		p := a.sources[a.turn]
		record := p.pop()
		if record != nil {
			handOut(a.newDelivery(p, record, time.Time{}, now))
			a.sizer.take(wire.SizeOf(record), now)
			idle = 0
		} else {
			idle++
		}
	}
	takeDue(limit)
	a.refill()
	a.committer.noteChange()
	a.unsettled.Add(len(taken))
	a.sinceCommit += len(taken)
	if a.sinceCommit >= commitEvery {
		a.sinceCommit = 0
		wait.Signal(a.committer.soon)
	}
	return taken, commitFirst
}

// readAhead lets the records of a retry partition wait side by side, so that
// each is delivered at its own time and not at that of the one before it.
func (a *assignment) readAhead(p *partition, now time.Time) {
	for p.windowHasRoom() {
		record := p.pop()
		if record == nil {
			break
		}
		due := wire.RetryAt(record)
		if record.Timestamp.Before(a.stream.hastened) {
			due = now
		}
		p.waitingBytes += wire.SizeOf(record)
		d := a.newDelivery(p, record, due, now)
		d.owner = wire.OtherOwner(record, a.stream.route)
		// None waits for longer than its tier, whatever its failure record says. A longer
		// wait is made in hops, which a restart does not begin again.
		if written := record.Timestamp; written.Before(now) && due.Sub(written) > p.tier {
			due = written.Add(p.tier)
		}
		a.waiting.Add(now.Add(min(max(due.Sub(now), 0), p.tier)), d)
	}
}

// refill fetches for the buffers that have come to have room.
func (a *assignment) refill() {
	drained := false
	for _, partitions := range [][]*partition{a.sources, a.retries} {
		for _, p := range partitions {
			if p.full {
				p.throttle(a.sizer.buffer())
				drained = drained || !p.full
			}
		}
	}
	if drained {
		a.fetch()
	}
}

// end waits a moment for the subscriber to let go, and makes the last commit.
func (a *assignment) end() error {
	s := a.stream
	settled := make(chan struct{})
	s.mu.Lock() // take and fetch have seen that ctx has ended, or are done adding
	s.draining.Go(func() {
		a.unsettled.Wait()
		close(settled)
		a.outbox.Wait()
	})
	s.mu.Unlock()
	a.workers.Wait()
	select {
	case <-settled:
	case <-time.After(rebalanceGrace):
	}
	a.endWriting()
	s.mu.Lock()
	a.ending = true
	s.mu.Unlock()
	return a.committer.stop()
}

// watchTopics ends the assignment when a topic gains partitions, or is deleted.
func (a *assignment) watchTopics() {
	for wait.Sleep(a.ctx, conn.OnBeat(conn.LeadersMaxAge)) {
		a.checkTopics(conn.LeadersMaxAge / 2)
	}
}

func (a *assignment) checkTopics(maxAge time.Duration) {
	cluster := a.stream.broker.cluster
	topics := slices.Collect(maps.Keys(a.generation.Topics))
	if err := cluster.Refresh(a.ctx, maxAge, topics...); err != nil {
		return
	}
	for topic, was := range a.generation.Topics {
		now := cluster.Leaders(topic)
		switch {
		case was.Err == nil && conn.IsMissing(now.Err), now.Err == nil && now.ID != was.ID && was.ID != (sarama.Uuid{}):
			a.forget(topic)
			a.cancel(errRejoin)
		case len(now.Partitions) > len(was.Partitions):
			a.cancel(errRejoin)
		}
	}
}

// forget keeps a deleted topic out of the last commit. One that comes back has other records at the same offsets.
func (a *assignment) forget(topic string) {
	a.stream.mu.Lock()
	defer a.stream.mu.Unlock()
	maps.DeleteFunc(a.partitions, func(at conn.TopicPartition, _ *partition) bool { return at.Topic == topic })
}
