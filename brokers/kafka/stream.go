package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
	"github.com/mulligan/mulligan/brokers/kafka/internal/group"
	"github.com/mulligan/mulligan/brokers/kafka/internal/topology"
	"github.com/mulligan/mulligan/internal/wait"
)

const (
	// firstJoinWait is how long Consume waits to hear that the group refuses
	// this member. A join can rightly take a whole lease, after a crash.
	firstJoinWait = time.Second
	repeatFault   = 5 * time.Second
	rejoinPause   = 500 * time.Millisecond
	// defaultLease is stock Watermill's session timeout. A crash idles the group for
	// one, and a crash during the rebalance that follows for another.
	defaultLease = 10 * time.Second
)

// stream is one member of a consumer group. It outlives its assignments, each of
// which is the time between two rebalances.
type stream struct {
	broker *broker
	route  driver.Route
	// tiers has each topic that is read if it exists, with 0 for the source.
	tiers map[string]time.Duration
	// warnedOfHops logs, once, that a retry topic is lacking.
	warnedOfHops sync.Once
	// starts is nil unless a new group is to start at the newest records.
	starts map[conn.TopicPartition]int64
	member *group.Member
	// missed counts the offsets that Kafka deleted before they were finished.
	missed atomic.Int64

	// leave ends the membership in good order, and abort at once.
	leave, abort context.CancelFunc
	// joining has the first result of a join, and left is closed once the member is gone.
	joining chan error
	left    chan struct{}
	// draining counts the assignments that have ended, and whose deliveries are not all settled.
	draining sync.WaitGroup
	// woken tells the one receiver that something has changed.
	woken chan struct{}

	mu         sync.Mutex
	assignment *assignment
	// fault is why there is no assignment; reported says that Receive has returned it.
	fault    error
	reported bool
	// hastened is the time before which a retry is delivered without its wait.
	hastened time.Time
	// uncommitted is the failure of the last assignment's final commit.
	uncommitted error
}

func (b *broker) Consume(ctx context.Context, route driver.Route) (driver.Stream, error) {
	if err := topology.CheckPermissions(ctx, b.cluster, route); err != nil {
		return nil, err
	}
	s := &stream{
		broker:  b,
		route:   route,
		tiers:   topology.TiersByTopic(route),
		joining: make(chan error, 1),
		left:    make(chan struct{}),
		woken:   make(chan struct{}, 1),
	}
	s.member = group.NewMember(b.cluster, route)
	if route.Start == driver.StartNewest {
		var err error
		if s.starts, err = b.startingOffsets(ctx, route); err != nil {
			return nil, err
		}
	}
	var life, joined context.Context
	life, s.abort = context.WithCancel(b.tasks.Context())
	joined, s.leave = context.WithCancel(life)
	started := b.tasks.Go(func() {
		s.runGroup(life, joined)
		s.draining.Wait()
	})
	if !started {
		s.abort()
		return nil, fmt.Errorf("join group %q: the broker is closed", route.Queue)
	}
	await := s.awaitRefusal
	if s.starts != nil {
		await = s.awaitStart
		b.tasks.Go(func() { s.warnOfSkipped(joined) })
	}
	if err := await(ctx); err != nil {
		s.abort()
		return nil, err
	}
	return s, nil
}

func (s *stream) awaitRefusal(ctx context.Context) error {
	select {
	case err := <-s.joining:
		return s.refusal(err)
	case <-time.After(firstJoinWait):
	case <-ctx.Done():
	}
	return nil
}

// refusal explains an error that joining again will not cure, and is nil for any other.
func (s *stream) refusal(err error) error {
	var cure string
	switch {
	case errors.Is(err, sarama.ErrInvalidSessionTimeout):
		cure = fmt.Sprintf("set lease, now %v, between the broker's group.min.session.timeout.ms and group.max.session.timeout.ms", s.route.Lease)
	case errors.Is(err, sarama.ErrInconsistentGroupProtocol):
		cure = "its running members do not offer the range assignor: add it to them, or stop them first"
	case errors.Is(err, sarama.ErrGroupAuthorizationFailed):
		return conn.DeniedOnGroup(sarama.AclOperationRead, s.route.Queue)
	default:
		return nil
	}
	return fmt.Errorf("group %q refuses this member (%s): %w", s.route.Queue, cure, err)
}

// runGroup keeps this member in its group until joined ends.
func (s *stream) runGroup(life, joined context.Context) {
	defer close(s.left)
	s.broker.streams.Store(s, nil)
	defer s.broker.streams.Delete(s)
	defer s.member.Leave(life)
	for joined.Err() == nil {
		g, err := s.member.Join(joined)
		if err == nil {
			err = s.runAssignment(life, joined, g)
		}
		if joined.Err() == nil && !errors.Is(err, errRejoin) {
			s.setState(nil, err)
			wait.Sleep(joined, rejoinPause)
		}
	}
}

// faults are what keeps an assignment from reading or committing.
func (s *stream) faults() (faults []error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.assignment == nil || s.assignment.ctx.Err() != nil {
		return nil
	}
	for _, err := range []error{s.assignment.readFault(), s.assignment.committer.fault()} {
		if err != nil {
			faults = append(faults, fmt.Errorf("consumer %s: %w", s.route.Consumer, err))
		}
	}
	return faults
}

// Missed implements [driver.Expiring].
func (s *stream) Missed() int64 { return s.missed.Load() }

// setState publishes an assignment, or the reason that there is none.
func (s *stream) setState(a *assignment, err error) {
	if !conn.IsTransient(err) {
		select {
		case s.joining <- err:
		default:
		}
	}
	if refusal := s.refusal(err); refusal != nil {
		err = refusal
	} else if err != nil {
		err = fmt.Errorf("group %q: %w", s.route.Queue, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.assignment, s.fault = a, err
	s.wake()
}

func (s *stream) wake() { wait.Signal(s.woken) }

func (s *stream) Flow() driver.Flow {
	return driver.Flow{Batch: 64, ReadAhead: 128, Window: s.route.Concurrency + 4096, Receivers: 1}
}

// Full implements [driver.Throttled].
func (s *stream) Full() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.assignment != nil && slices.ContainsFunc(s.assignment.sources, func(p *partition) bool { return p.blocked })
}

func (s *stream) Receive(ctx context.Context, limit int) ([]driver.Delivery, error) {
	// A fault that is known is waited on here, where its end is seen at once.
	var repeat <-chan time.Time
	for {
		var deliveries []driver.Delivery
		var alarm <-chan time.Time
		commitFirst := false
		s.mu.Lock()
		a, fault, reported := s.assignment, s.fault, s.reported
		s.reported = fault != nil
		if a != nil && a.ctx.Err() == nil && a.unconfirmed < manyCopies {
			deliveries, commitFirst = a.take(limit)
			if len(deliveries) == 0 {
				alarm = a.waiting.Alarm()
			}
		}
		s.mu.Unlock()
		if commitFirst {
			a.committer.flushUntilDone(ctx)
		}
		if len(deliveries) > 0 || (fault != nil) != reported {
			return deliveries, fault
		}
		if fault != nil && repeat == nil {
			repeat = time.After(repeatFault)
		}

		select {
		case <-s.woken:
		case <-alarm:
		case <-repeat:
			return nil, fault
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (s *stream) Close(ctx context.Context) error {
	defer s.abort()
	s.mu.Lock()
	s.uncommitted = nil // an earlier assignment's can no longer be made
	s.mu.Unlock()
	s.leave()
	select {
	case <-s.left:
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.assignment != nil && len(s.assignment.changes()) > 0 {
		return fmt.Errorf("commit the offsets of group %q: %w", s.route.Queue, ctx.Err())
	}
	return s.uncommitted
}
