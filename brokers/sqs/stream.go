package sqs

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/sqs/internal/conn"
	"github.com/mulligan/mulligan/brokers/sqs/internal/topology"
	"github.com/mulligan/mulligan/brokers/sqs/internal/wire"
	"github.com/mulligan/mulligan/internal/awsname"
	"github.com/mulligan/mulligan/internal/wait"
)

const (
	// deleteLinger delays only a copy that waits for its original's delete, on a standard queue. On a FIFO queue the next
	// message of the group would wait for it, so there it is not used.
	deleteLinger = 100 * time.Millisecond
	// spareWindow is room for messages that wait for their key or for a write.
	spareWindow = 100
	// longPollVisibility is for how long a long poll hides what it takes, and so the
	// longest that one which was abandoned can delay a message.
	longPollVisibility = 5 * time.Second
	// longPollPause lets a message whose lease could not be taken come back to a short
	// poll, which needs no extension.
	longPollPause = time.Minute
)

// stream receives one consumer's messages from its source queue.
type stream struct {
	provisioner *topology.Provisioner
	api         *conn.API
	route       driver.Route
	existing    topology.Existing
	log         *slog.Logger
	// retriesInPlace is set if every retry waits by visibility.
	retriesInPlace bool
	// inherited is the receive count that a message brings with it when SQS
	// itself moves it into this queue, or 0.
	inherited int

	// group renews the leases, and makes the writes, deletes and releases.
	group                *wait.Group
	deletes              *conn.Batcher[string]
	changes              *conn.Batcher[conn.VisibilityChange]
	retries, deadLetters *sender
	// undeleted counts the settled messages whose delete has failed and is being
	// repeated, and abandoned those that were left when the stream closed.
	undeleted, abandoned atomic.Int64
	duplicates           duplicateFilter

	// polling is locked for reading by each ReceiveMessage call.
	polling sync.RWMutex
	mu      sync.Mutex
	// idle is set while the last poll found nothing, and idlePoll is then the
	// one poll that is made for all the receivers.
	idle     bool
	idlePoll *idlePoll
	// quiet is set once such a poll has found nothing too, and leases counts those that are kept.
	quiet  bool
	leases atomic.Int64
	// leaseRefusedAt is when a message from a long poll last had to be left.
	leaseRefusedAt time.Time
}

// idlePoll is a poll of an idle queue.
type idlePoll struct {
	done chan struct{}
	err  error
}

func (b *broker) Consume(ctx context.Context, route driver.Route) (driver.Stream, error) {
	api, err := b.connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	existing, err := b.provisioner.Existing(ctx, route)
	if err != nil {
		return nil, err
	}
	if other, found := topology.OtherConsumer(b.names, route, existing.Source); found {
		return nil, fmt.Errorf("queue %q belongs to consumer %s, and two consumers would take each other's messages: %sset dead_letter_queue to %s, or change the queue's redrive policy as mulligan doctor shows",
			route.Queue, other, topology.OtherConsumerCure, awsname.LastPart(existing.Source.RedriveTarget))
	}
	inherited, err := b.inheritedReceives(ctx, api, route)
	if err != nil {
		return nil, err
	}
	api, source, group := api.For(route.Queue), existing.Source, wait.NewGroup()
	s := &stream{
		api: api, provisioner: b.provisioner, route: route, existing: existing,
		retriesInPlace: b.names.RetriesInPlace(route), inherited: inherited,
		log:         b.log.With("consumer", route.Consumer, "queue", route.Queue),
		group:       group,
		changes:     api.NewVisibilityChanger(group, source.URL),
		retries:     newQueueSender(b.sends, api, source.Name, source.URL),
		deadLetters: newQueueSender(b.sends, api, existing.DeadLetters.Name, existing.DeadLetters.URL),
		duplicates:  duplicateFilter{leases: map[string]*lease{}},
	}
	if awsname.IsFIFO(route.Queue) {
		s.deletes = api.NewDeleter(group, source.URL, 0)
		return s, nil
	}
	s.deletes = api.NewDeleter(group, source.URL, deleteLinger)
	return filteredStream{s}, nil
}

// inheritedReceives is the maxReceiveCount of the queue whose dead letters route
// reads. A process that only reads those may have no access to that queue.
func (b *broker) inheritedReceives(ctx context.Context, api *conn.API, route driver.Route) (int, error) {
	for _, owner := range b.names.Routes() {
		if owner.DeadLetterQueue == route.Queue {
			q, err := topology.FindQueue(ctx, api, owner.Queue)
			if conn.IsDenied(err) {
				return 0, nil
			}
			return q.MaxReceives, err
		}
	}
	return 0, nil
}

// Flow asks a FIFO queue for one message a call: the rest of a batch would be
// received again with each retry of its head, and so use up its attempts.
func (s *stream) Flow() driver.Flow {
	workers := s.route.Concurrency
	if awsname.IsFIFO(s.route.Queue) {
		return driver.Flow{Batch: 1, Window: workers + spareWindow, Receivers: min(workers, 8)}
	}
	return driver.Flow{Batch: conn.MaxBatch, Window: workers + spareWindow, Receivers: min((workers+conn.MaxBatch-1)/conn.MaxBatch, 8)}
}

func (s *stream) Receive(ctx context.Context, limit int) (deliveries []driver.Delivery, err error) {
	if stuck := s.undeleted.Load(); stuck >= spareWindow {
		return nil, fmt.Errorf("%d settled messages cannot be deleted from queue %q, so no more are taken; the log says why", stuck, s.route.Queue)
	}
	shared, mine := s.joinIdlePoll()
	switch {
	case shared == nil:
		return s.poll(ctx, limit, conn.ShortWait)
	case mine:
		defer func() { s.endIdlePoll(err) }()
		return s.poll(ctx, limit, s.idlePollWait())
	}
	select {
	case <-shared.done:
		return nil, shared.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// joinIdlePoll returns nil unless the queue is idle.
func (s *stream) joinIdlePoll() (shared *idlePoll, mine bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.idle {
		return nil, false
	}
	mine = s.idlePoll == nil
	if mine {
		s.idlePoll = &idlePoll{done: make(chan struct{})}
	}
	return s.idlePoll, mine
}

func (s *stream) endIdlePoll(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idlePoll.err = err
	close(s.idlePoll.done)
	s.idlePoll = nil
}

// idlePollWait is long only while there is no message that a stop would release, which
// the abandoned poll could take again.
func (s *stream) idlePollWait() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.quiet || s.leases.Load() > 0 || time.Since(s.leaseRefusedAt) < longPollPause {
		return conn.IdleWait
	}
	return s.api.LongestWait()
}

func (s *stream) poll(ctx context.Context, limit int, wait time.Duration) ([]driver.Delivery, error) {
	asked := time.Now()
	var messages []types.Message
	var err error
	if wait > conn.IdleWait {
		messages, err = s.receiveAbandonably(ctx, limit, wait)
	} else {
		messages, err = s.receiveMessages(ctx, limit, wait)
	}
	s.mu.Lock()
	s.idle = err == nil && len(messages) == 0
	s.quiet = s.idle && wait >= conn.IdleWait
	s.mu.Unlock()
	if err != nil {
		return nil, fmt.Errorf("queue %q: %w", s.route.Queue, s.reprovision(ctx, err))
	}
	var envelopedBy string
	if !s.existing.Topic.Raw {
		envelopedBy = s.existing.Topic.ARN
	}
	leases := make([]*lease, len(messages))
	startLease := func(i int, m types.Message) {
		handle := aws.ToString(m.ReceiptHandle)
		since, leased := s.leasedSince(handle, asked, wait)
		if leased {
			leases[i] = s.newLease(handle, since)
		}
	}
	if wait > conn.IdleWait {
		conn.AtOnce(messages, startLease) // their extensions then share a call
	} else {
		for i, m := range messages {
			startLease(i, m)
		}
	}
	deliveries := make([]driver.Delivery, 0, len(messages))
	for i, m := range messages {
		if leases[i] != nil {
			deliveries = append(deliveries, s.newDelivery(leases[i], wire.Read(m, s.route.Queue, envelopedBy)))
		}
	}
	return deliveries, nil
}

// receiveMessages sees a call through even if ctx ends. SQS goes on with a poll
// whose client has hung up, and the next message would be hidden for a whole
// lease, with a receive spent, and no one to release it.
func (s *stream) receiveMessages(ctx context.Context, limit int, wait time.Duration) ([]types.Message, error) {
	s.polling.RLock()
	defer s.polling.RUnlock()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return s.api.Receive(context.WithoutCancel(ctx), s.existing.Source.Name, s.existing.Source.URL, limit, wait, s.route.Lease)
}

// receiveAbandonably ends with ctx, which would otherwise make a stop take 20 seconds.
func (s *stream) receiveAbandonably(ctx context.Context, limit int, wait time.Duration) ([]types.Message, error) {
	return s.api.Receive(ctx, s.existing.Source.Name, s.existing.Source.URL, limit, wait, min(s.route.Lease, longPollVisibility))
}

// awaitPolls returns when the polls that are under way have ended.
func (s *stream) awaitPolls() {
	s.polling.Lock()
	defer s.polling.Unlock()
}

// reprovision creates again, where that is allowed, a queue that err says has gone.
func (s *stream) reprovision(ctx context.Context, err error) error {
	if !conn.IsNoQueue(err) || !s.provisioner.MayCreate() {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, conn.CallTimeout)
	defer cancel()
	_, failure := s.provisioner.Provision(ctx, s.route)
	if failure != nil {
		return fmt.Errorf("%w; and it cannot be created again: %w", err, failure)
	}
	return err
}

func (s *stream) Close(ctx context.Context) error {
	s.group.Drain(ctx)
	if left := s.abandoned.Load(); left > 0 {
		return fmt.Errorf("could not delete %d settled messages from queue %q", left, s.route.Queue)
	}
	return nil
}
