package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/kafka/internal/commitlog"
	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
	"github.com/mulligan/mulligan/brokers/kafka/internal/group"
	"github.com/mulligan/mulligan/internal/wait"
)

const (
	// commitInterval, and commitEvery so many deliveries, bound the handled
	// records that a crash repeats.
	commitEvery    = 2048
	commitInterval = 250 * time.Millisecond
	// commitSpacing makes a burst of failures share a commit.
	commitSpacing = 20 * time.Millisecond
)

// offsetRetention replaces the cluster's, which is seven days by default: a group that
// lost its offsets would run every retry that is still kept again. Only up to
// commitVersion can a commit ask for it, and that has no field for the leader's
// epoch, which therefore goes in the metadata.
const (
	offsetRetention = 100 * 365 * 24 * time.Hour
	commitVersion   = 3
)

// commitTimeout is more than the five seconds that a coordinator waits for its replicas.
const commitTimeout = 10 * time.Second

// committer writes an assignment's offsets, one request at a time and under the
// assignment's generation, so that a late commit can never rewind the next owner.
type committer struct {
	assignment *assignment
	// noMetadata is set once the broker has refused metadata for its size.
	noMetadata bool

	// changed asks for a commit within commitInterval, soon for one at once, and now for one with no spacing before it.
	changed, soon, now, stopping, stopped chan struct{}

	mu sync.Mutex
	// next is the next commit to start.
	next     *commitResult
	failures conn.Failures
}

type commitResult struct {
	done chan struct{}
	err  error
}

func newCommitter(a *assignment) *committer {
	return &committer{
		assignment: a,
		changed:    make(chan struct{}, 1),
		soon:       make(chan struct{}, 1),
		stopping:   make(chan struct{}),
		stopped:    make(chan struct{}),
		now:        make(chan struct{}, 1),
		next:       &commitResult{done: make(chan struct{})},
	}
}

// noteChange says that the offsets may differ from the last commit.
func (c *committer) noteChange() { wait.Signal(c.changed) }

func (c *committer) run() {
	defer close(c.stopped)
	s := c.assignment.stream
	// due is nil while nothing has changed, since waking is most of what an idle consumer costs.
	var due <-chan time.Time
	for logged := false; ; {
		changed, asked := c.changed, false
		if due != nil {
			changed = nil
		}
		select {
		case <-changed:
			due = time.After(commitInterval)
			continue
		case <-due:
		case <-c.soon:
			asked = true
		case <-c.stopping:
			return
		}
		due = nil
		c.mu.Lock()
		current := c.next
		c.next = &commitResult{done: make(chan struct{})}
		c.mu.Unlock()

		current.err = c.commit()
		close(current.done)
		if current.err != nil {
			c.noteChange()
		}
		c.mu.Lock()
		c.failures.Record(current.err)
		c.mu.Unlock()
		fault := c.fault()
		if fault != nil && !logged && c.assignment.ctx.Err() == nil {
			s.broker.logger.Error("cannot commit; trying again", "consumer", s.route.Consumer, "error", fault)
		}
		logged = fault != nil
		if !asked {
			continue
		}
		select {
		case <-time.After(commitSpacing):
		case <-c.now:
		case <-c.stopping:
		}
	}
}

// flush returns the result of a commit that covers every change so far. If the
// assignment ends first it returns nil, since the last commit follows.
func (c *committer) flush(ctx context.Context, urgent bool) error {
	c.mu.Lock()
	next := c.next
	c.mu.Unlock()
	wait.Signal(c.soon)
	if urgent {
		wait.Signal(c.now)
	}
	select {
	case <-next.done:
		return next.err
	case <-c.assignment.ctx.Done():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// flushUntilDone flushes until it works, or until ctx or the assignment ends.
func (c *committer) flushUntilDone(ctx context.Context) {
	for {
		err := c.flush(ctx, true)
		if err == nil || ctx.Err() != nil {
			return
		}
		wait.Sleep(ctx, commitInterval)
	}
}

func (c *committer) fault() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.failures.Lasting()
}

// stop makes the last commit. It waits for a coordinator that is moving, since the
// group can go on only once there is one, and that still knows this generation.
func (c *committer) stop() error {
	close(c.stopping)
	<-c.stopped
	_, err := conn.UntilAvailable(c.assignment.committing, c.assignment.stream.broker.cluster, conn.FailoverTimeout, func() (struct{}, error) { return struct{}{}, c.commit() })
	if errors.Is(err, sarama.ErrOffsetMetadataTooLarge) {
		return c.commit()
	}
	return err
}

func (c *committer) commit() error {
	s := c.assignment.stream
	s.mu.Lock()
	changes := c.assignment.changes()
	s.mu.Unlock()
	if len(changes) == 0 {
		return nil
	}
	if err := c.send(changes); err != nil {
		return fmt.Errorf("commit the offsets of group %q: %w", s.route.Queue, err)
	}
	return nil
}

func (c *committer) send(changes map[*partition]commitlog.Commit) error {
	s, g := c.assignment.stream, c.assignment.generation
	ctx, cancel := context.WithTimeout(c.assignment.committing, commitTimeout)
	defer cancel()
	_, err := group.Ask(ctx, s.member.Coordinator,
		func(node *sarama.Broker) (*sarama.OffsetCommitResponse, error) {
			request := &sarama.OffsetCommitRequest{
				Version: commitVersion, RetentionTime: offsetRetention.Milliseconds(),
				ConsumerGroup: s.route.Queue, ConsumerID: g.MemberID, ConsumerGroupGeneration: g.ID,
			}
			for p, change := range changes {
				if c.noMetadata {
					change.Metadata = ""
				}
				request.AddBlock(p.Topic, p.Partition, change.Offset, 0, change.Metadata)
			}
			return node.CommitOffset(request)
		},
		func(response *sarama.OffsetCommitResponse) error { return c.confirm(changes, response) })
	return err
}

func (c *committer) confirm(changes map[*partition]commitlog.Commit, response *sarama.OffsetCommitResponse) (err error) {
	s := c.assignment.stream
	s.mu.Lock()
	defer s.mu.Unlock()
	for p, change := range changes {
		code, answered := response.Errors[p.Topic][p.Partition]
		switch {
		case !answered:
			err = sarama.ErrIncompleteResponse
		case code == sarama.ErrNoError, code == sarama.ErrUnknownTopicOrPartition && c.assignment.ending:
			p.committed = change // a deleted topic has no offsets to keep
		case code == sarama.ErrOffsetMetadataTooLarge:
			c.noMetadata = true
			err = fmt.Errorf("raise offset.metadata.max.bytes to its default, %d, or a restart will repeat more records: %w", commitlog.MetadataLimit, code)
		default:
			err = code
		}
	}
	return err
}

// changes returns the commits that the group does not have yet.
func (a *assignment) changes() map[*partition]commitlog.Commit {
	changes := map[*partition]commitlog.Commit{}
	for _, p := range a.partitions {
		if p.crashes.IsTimed() {
			a.committer.noteChange()
		}
		if c := p.offsets.Commit(p.crashes.State(p.offsets.Seen, a.ending)); c != p.committed && c.Offset != commitlog.NoOffset {
			changes[p] = c
		}
	}
	return changes
}
