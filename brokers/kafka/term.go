package kafka

import (
	"context"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/timeline"
	"github.com/mulligan/mulligan/internal/wait"
)

// handoverGrace is how long a rebalance waits for cancelled handlers and for
// writes in progress. What they finish by then, the next owner does not repeat.
const handoverGrace = 5 * time.Second

// term is the ownership of some partitions, from one rebalance to the next.
// Its stream's lock guards it.
type term struct {
	member *membership
	// ctx ends when the partitions are being taken away.
	ctx        context.Context
	partitions map[place]*partition
	committer  *committer

	sources, retries []*partition
	appetite         appetite
	loans            loans
	// turn is the source partition that is served first next time.
	turn int
	// odd is 0 and 1 in turn, and says who gets the odd place in a take.
	odd     int
	waiting timeline.Timeline[*delivery]
	// sinceCommit counts deliveries towards commitEvery.
	sinceCommit int
	// over is set for the last commit.
	over bool
	// unsettled counts the deliveries that the subscriber holds.
	unsettled sync.WaitGroup
}

func startTerm(m *membership, session sarama.ConsumerGroupSession) (*term, error) {
	t := &term{member: m, ctx: session.Context(), partitions: map[place]*partition{}}
	t.committer = newCommitter(t, session)
	if m.starts != nil {
		if err := t.commitStart(); err != nil {
			return nil, err
		}
	}
	commits, err := fetchCommits(m.client, m.route.Queue, session.Claims())
	if err != nil {
		return nil, err
	}
	// sarama carries a pause into the next session, where nothing would end it.
	m.group.ResumeAll()
	for at, committed := range commits {
		p := &partition{
			place:     at,
			rung:      m.rungs[at.topic],
			siblings:  len(session.Claims()[at.topic]),
			committed: committed,
		}
		p.resume(committed)
		// sarama fetched its offsets before any start was committed.
		session.MarkOffset(at.topic, at.partition, committed.offset, "")
		if m.route.Ordering == driver.OrderStrict {
			p.openKeys = map[string]int{}
		}
		t.partitions[at] = p
		if p.rung == 0 {
			t.sources = append(t.sources, p)
		} else {
			t.retries = append(t.retries, p)
		}
	}
	t.committer.start()
	return t, nil
}

// read moves a claim's records into its partition's buffer until the term ends.
func (t *term) read(claim sarama.ConsumerGroupClaim) {
	s, p := t.member.stream, t.partitions[place{claim.Topic(), claim.Partition()}]
	s.mu.Lock()
	// The commit points outside the log, which has been cut at one end or the
	// other. Its account of what is finished may be of other records.
	if claim.InitialOffset() != p.committed.offset || p.offsets.next > claim.HighWaterMarkOffset() {
		p.resume(commit{offset: max(claim.InitialOffset(), noOffset)})
	}
	if len(p.offsets.open) == 0 && p.offsets.next == claim.HighWaterMarkOffset() {
		p.crashes.replaying = false // nothing here can have killed the last owner
	}
	s.mu.Unlock()

	records := claim.Messages()
	var batch []*sarama.ConsumerMessage
	for {
		select {
		case record, open := <-records:
			if !open {
				return
			}
			batch = append(batch[:0], record)
		case <-t.ctx.Done():
			return
		}
		for range len(records) {
			batch = append(batch, <-records)
		}
		if !t.mayBorrow(p, batch) {
			for _, record := range batch {
				detach(record)
			}
		}

		s.mu.Lock()
		for _, record := range batch {
			p.push(record)
		}
		p.throttle(t.member.group, t.appetite.buffer())
		s.stir()
		s.mu.Unlock()
		clear(batch)
	}
}

func (t *term) mayBorrow(p *partition, batch []*sarama.ConsumerMessage) bool {
	bytes := 0
	for _, record := range batch {
		bytes += sizeOf(record)
	}
	s := t.member.stream
	s.mu.Lock()
	defer s.mu.Unlock()
	wanted := p.rung == 0 && t.appetite.fast() && bytes/len(batch) <= largestBorrower
	return t.loans.lend(p, batch[len(batch)-1].Offset, bytes, wanted)
}

// take hands out up to limit deliveries: the retries that are due, and an even
// share from each source partition. Retries get half while there are both, so
// that a large redrive does not hold up new messages. commitFirst says that the
// group must know of them before they run.
func (t *term) take(limit int) (taken []driver.Delivery, commitFirst bool) {
	now := time.Now()
	handOut := func(d *delivery) {
		taken, commitFirst = append(taken, d), d.partition.crashes.handOut() || commitFirst
	}
	for _, p := range t.retries {
		t.readAhead(p, now)
	}
	takeDue := func(upTo int) {
		for len(taken) < upTo {
			d, ok := t.waiting.Pop(now)
			if !ok {
				break
			}
			d.partition.waitingBytes -= sizeOf(d.record)
			handOut(d)
		}
	}
	t.odd = 1 - t.odd
	takeDue((limit + t.odd) / 2)
	for idle := 0; len(taken) < limit && idle < len(t.sources); t.turn = (t.turn + 1) % len(t.sources) {
		p := t.sources[t.turn]
		if record := p.pop(); record != nil {
			handOut(t.newDelivery(p, record, time.Time{}, now))
			t.appetite.take(sizeOf(record), now)
			idle = 0
		} else {
			idle++
		}
		p.throttle(t.member.group, t.appetite.buffer())
	}
	takeDue(limit)
	t.unsettled.Add(len(taken))
	if t.sinceCommit += len(taken); t.sinceCommit >= commitEvery {
		t.sinceCommit = 0
		wait.Signal(t.committer.hurry)
	}
	return taken, commitFirst
}

// readAhead lets the records of a retry partition wait side by side, so that
// each is released at its own time and not at that of the one before it.
func (t *term) readAhead(p *partition, now time.Time) {
	for p.windowHasRoom() {
		record := p.pop()
		if record == nil {
			break
		}
		// A record that cannot be read is due now, and none waits past its rung.
		failure, _ := deadletter.ParseRecord(lastHeader(record, deadletter.RecordHeader))
		p.waitingBytes += sizeOf(record)
		t.waiting.Add(now.Add(min(max(failure.RetryAt.Sub(now), 0), p.rung)), t.newDelivery(p, record, failure.RetryAt, now))
	}
	p.throttle(t.member.group, t.appetite.buffer())
}

// changes returns the commits that the group does not have yet.
func (t *term) changes() map[*partition]commit {
	changes := map[*partition]commit{}
	for _, p := range t.partitions {
		if c := p.offsets.commit(p.crashes.state(p.offsets.seen, t.over)); c != p.committed && c.offset != noOffset {
			changes[p] = c
		}
	}
	return changes
}

// end waits a moment for the subscriber to let go, and makes the last commit.
func (t *term) end() error {
	settled := make(chan struct{})
	t.member.mu.Lock() // take has seen that ctx has ended, or is done adding
	t.member.broker.background.Go(func() {
		t.unsettled.Wait()
		close(settled)
	})
	t.member.mu.Unlock()
	select {
	case <-settled:
	case <-time.After(handoverGrace):
	}
	t.member.mu.Lock()
	t.over = true
	t.member.mu.Unlock()
	return t.committer.stop()
}
