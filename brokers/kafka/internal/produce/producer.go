// Package produce stores records: in batches, in order, once each, and confirmed by
// every replica that is in sync. It does not know why a record is written.
package produce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
	"github.com/mulligan/mulligan/internal/wait"
)

// Producer lets concurrent callers share batches, and tells each its own result.
// It tries each record for as long as its caller waits, and a partition that is
// stuck holds up no other. sarama's own gives up by a count, and blocks all topics
// behind one partition.
type Producer struct {
	cluster       *conn.Cluster
	tasks         *wait.Group
	largestRecord int
	// askingForID is held while an id is being asked for.
	askingForID sync.Mutex

	mu sync.Mutex
	// id is nil until the cluster has given one.
	id           *int64
	partitioners map[string]sarama.Partitioner
	queues       map[conn.TopicPartition]*writeQueue
	// active has the queues with records to store.
	active map[*writeQueue]struct{}
	// busy has the time at which each node was sent a request that it has yet to answer.
	busy map[string]time.Time
}

// New returns a producer that works until tasks is stopped.
func New(cluster *conn.Cluster, tasks *wait.Group) *Producer {
	return &Producer{
		cluster: cluster, tasks: tasks, largestRecord: cluster.LargestRecord(),
		partitioners: map[string]sarama.Partitioner{}, queues: map[conn.TopicPartition]*writeQueue{},
		active: map[*writeQueue]struct{}{}, busy: map[string]time.Time{},
	}
}

// refreshTimeout is time enough to ask four nodes, if the first three are silent.
const refreshTimeout = 4 * conn.AskNextAfter

// lookUp does not wait for news of a topic that it knows, since any node may be the silent one.
func (p *Producer) lookUp(ctx context.Context, topic string) (conn.TopicLeaders, error) {
	known := p.cluster.Leaders(topic)
	if len(known.Partitions) == 0 {
		return conn.UntilAvailable(ctx, p.cluster, conn.FailoverTimeout, func() (conn.TopicLeaders, error) { return p.cluster.LookUp(ctx, topic, 0) })
	}
	if time.Since(known.CheckedAt) > conn.LeadersMaxAge {
		ctx, cancel := context.WithTimeout(ctx, refreshTimeout)
		defer cancel()
		err := p.cluster.Refresh(ctx, conn.LeadersMaxAge, topic)
		if err == nil {
			known = p.cluster.Leaders(topic)
		}
	}
	return known, known.Err
}

// enqueue gives each write its queue, or completes it with an error, and returns their shares.
func (p *Producer) enqueue(topic string, among partitions, records []*sarama.ProducerMessage, writes []write) (shares []*share) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.partitioners[topic] == nil {
		p.partitioners[topic] = p.cluster.Sarama.Producer.Partitioner(topic)
	}
	byQueue := map[*writeQueue]*share{}
	for i, record := range records {
		w, at := &writes[i], conn.TopicPartition{Topic: topic}
		if w.err == nil {
			at.Partition, w.err = among.choose(p.partitioners[topic], record)
		}
		var q *writeQueue
		if w.err == nil {
			q = p.activeQueue(at)
			q.waiting = append(q.waiting, w)
		}
		if byQueue[q] == nil {
			byQueue[q] = &share{queue: q, writes: writes, done: make(chan struct{})}
			shares = append(shares, byQueue[q])
		}
		w.share = byQueue[q]
		w.share.indexes, w.share.left = append(w.share.indexes, i), w.share.left+1
	}
	if refused := byQueue[nil]; refused != nil {
		for _, i := range refused.indexes {
			writes[i].complete(writes[i].err)
		}
	}
	p.dispatch()
	return shares
}

func (p *Producer) activeQueue(at conn.TopicPartition) *writeQueue {
	q := p.queues[at]
	if q == nil {
		q = &writeQueue{TopicPartition: at, maxBytes: requestBytes}
		p.queues[at] = q
	}
	if _, active := p.active[q]; !active {
		p.active[q], q.failures = struct{}{}, conn.Failures{}
	}
	return q
}

// dispatch sends each free node a batch from the partitions that it leads. The caller holds the lock.
func (p *Producer) dispatch() {
	if p.tasks.Context().Err() != nil {
		return
	}
	requests, bytes := map[string][]*writeQueue{}, map[string]int{}
	for q := range p.active {
		if q.inUse {
			continue
		}
		q.prune()
		if q.empty() {
			delete(p.active, q)
			continue
		}
		addr, _, err := p.cluster.LeaderOf(q.TopicPartition)
		if err == nil {
			p.assignID(q)
		}
		if err != nil || !q.hasID() {
			q.inUse = true
			p.tasks.Go(func() { p.prepare(q, err) })
			continue
		}
		if _, busy := p.busy[addr]; busy {
			continue
		}
		size := q.seal(p.cluster.Sarama).bytes
		if bytes[addr] == 0 || bytes[addr]+size <= requestBytes {
			requests[addr], bytes[addr], q.inUse = append(requests[addr], q), bytes[addr]+size, true
		}
	}
	for addr, queues := range requests {
		p.busy[addr] = time.Now()
		p.tasks.Go(func() { p.produce(addr, queues) })
	}
}

func (p *Producer) produce(addr string, queues []*writeQueue) {
	response, err := conn.AskNode(p.tasks.Context(), p.cluster, addr, conn.ToWrite, func(node *sarama.Broker) (*sarama.ProduceResponse, error) {
		request := &sarama.ProduceRequest{
			Version:      p.cluster.RequestVersion(3, conn.Since{Kafka: sarama.V1_0_0_0, Version: 5}, conn.Since{Kafka: sarama.V2_1_0_0, Version: 7}),
			RequiredAcks: sarama.WaitForAll, Timeout: int32(p.cluster.Sarama.Producer.Timeout.Milliseconds()),
		}
		for _, q := range queues {
			request.AddBatch(q.Topic, q.Partition, q.batch.RecordBatch)
		}
		return node.Produce(request)
	})

	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.busy, addr)
	for _, q := range queues {
		result := err
		if err == nil {
			result = sarama.ErrIncompleteResponse
			if block := response.GetBlock(q.Topic, q.Partition); block != nil {
				result = conn.AsError(block.Err)
			}
		}
		if conn.IsTransient(result) && p.tasks.Context().Err() == nil {
			p.tasks.Go(func() { p.prepare(q, result) })
			continue
		}
		q.finishBatch(result)
		q.inUse, q.failures = false, conn.Failures{}
	}
	p.dispatch()
}

// prepare finds a leader and an id for a queue that cannot be sent, for the given cause if any.
func (p *Producer) prepare(q *writeQueue, cause error) {
	if cause != nil {
		p.mu.Lock()
		q.failures.Record(cause)
		p.mu.Unlock()
		wait.Sleep(p.tasks.Context(), conn.RetryPause)
	}
	ctx, cancel := context.WithTimeout(p.tasks.Context(), conn.FailoverTimeout)
	defer cancel()
	_, err := p.cluster.LookUp(ctx, q.Topic, conn.RecheckAge)
	if err == nil {
		err = p.askForID(ctx, q.Topic)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case conn.IsTransient(err):
		q.failures.Record(err)
		q.prune()
		if p.tasks.Context().Err() == nil && !q.empty() {
			p.tasks.Go(func() { p.prepare(q, err) })
			return
		}
	case err != nil:
		q.failAll(err)
	}
	q.inUse = false
	p.dispatch()
}

// assignID gives q an id under which it has epochs left, if there is one.
func (p *Producer) assignID(q *writeQueue) {
	if q.epochsSpent() && p.id == q.id {
		p.id = nil
	}
	if p.id != nil && !q.hasID() {
		q.id, q.epoch, q.sequence = p.id, 0, 0
	}
}

func (p *Producer) askForID(ctx context.Context, topic string) error {
	p.askingForID.Lock()
	defer p.askingForID.Unlock()
	p.mu.Lock()
	known := p.id != nil
	p.mu.Unlock()
	if known {
		return nil
	}
	response, err := conn.AskAny(ctx, p.cluster, func(node *sarama.Broker) (*sarama.InitProducerIDResponse, error) {
		return node.InitProducerID(&sarama.InitProducerIDRequest{Version: p.cluster.RequestVersion(0, conn.Since{Kafka: sarama.V2_0_0_0, Version: 1})})
	})
	switch {
	case errors.Is(err, sarama.ErrUnsupportedVersion):
		return fmt.Errorf("the cluster has no idempotent producer, without which writes could be repeated or reordered (turn that on, or use a cluster that has one): %w", err)
	case err != nil:
		return err
	case response.Err == sarama.ErrClusterAuthorizationFailed:
		// Kafka gives a producer its id only if there is some topic that it may write.
		return conn.DeniedError{fmt.Sprintf("Write on topic %q or, before Kafka 2.8, IdempotentWrite on the cluster", topic)}
	case response.Err != sarama.ErrNoError:
		return fmt.Errorf("get a producer's id: %w", response.Err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.id = &response.ProducerID
	return nil
}

// waitCause says what q is waiting for now. The caller holds the lock.
func (p *Producer) waitCause(q *writeQueue) error {
	cause := q.failures.Cause
	addr, _, _ := p.cluster.LeaderOf(q.TopicPartition)
	if sent, busy := p.busy[addr]; busy && (cause == nil || time.Since(sent) > conn.ReportAfter) {
		cause = fmt.Errorf("its leader, %s, has not answered for %v (that node, or one that follows it, is stalled or cut off)", addr, time.Since(sent).Round(time.Second))
	}
	if conn.IsAny(cause, sarama.ErrNotEnoughReplicas, sarama.ErrNotEnoughReplicasAfterAppend) {
		cause = fmt.Errorf("fewer replicas are in sync than its min.insync.replicas (start the nodes that are down): %w", cause)
	}
	return fmt.Errorf("partition %d of topic %q: %w", q.Partition, q.Topic, cmp.Or(cause, errNotYetSent))
}

var errNotYetSent = errors.New("the cluster has not confirmed the record")

// blockedAfter is less than the wait that the subscriber reports, so that the cause is there by then.
const blockedAfter = 9 * time.Second

// Blocked gives, for each topic, what holds up the record that has waited longest, if that is long.
func (p *Producer) Blocked() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	worst, earliest := map[string]*writeQueue{}, map[string]time.Time{}
	for q := range p.active {
		since, waits := q.waitingSince()
		if waits && time.Since(since) > blockedAfter && (worst[q.Topic] == nil || since.Before(earliest[q.Topic])) {
			worst[q.Topic], earliest[q.Topic] = q, since
		}
	}
	var errs []error
	for _, topic := range slices.Sorted(maps.Keys(worst)) {
		errs = append(errs, fmt.Errorf("cannot write to %w", p.waitCause(worst[topic])))
	}
	return errors.Join(errs...)
}

func explain(topic string, err error) error {
	switch {
	case conn.OutOfReach(err), errors.Is(err, driver.ErrTooLarge):
		return err
	case errors.Is(err, sarama.ErrTopicAuthorizationFailed):
		return conn.DeniedOnTopics(sarama.AclOperationWrite, topic)
	default:
		return fmt.Errorf("topic %q: %w", topic, err)
	}
}
