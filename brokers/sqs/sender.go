package sqs

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	snstypes "github.com/aws/aws-sdk-go-v2/service/sns/types"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"golang.org/x/sync/errgroup"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/sqs/internal/conn"
	"github.com/mulligan/mulligan/brokers/sqs/internal/topology"
	"github.com/mulligan/mulligan/brokers/sqs/internal/wire"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/awsname"
	"github.com/mulligan/mulligan/internal/wait"
)

const (
	// maxTopicBatch is the most bytes that every topic takes in one batch.
	maxTopicBatch = 256 << 10
	// sendLinger is short because a publisher waits for it on every call.
	sendLinger = 2 * time.Millisecond
	// batchesAtOnce bounds the calls that one Publish has under way.
	batchesAtOnce = 4
)

// outgoing is a message on its way to a queue or a topic.
type outgoing struct {
	wire.Message
	// deduplicationID is random unless the publisher gives one. FIFO queues accept and
	// drop a repeat of a UUID or a hash, even after the first has been deleted.
	deduplicationID string
	due             time.Time
}

// sender sends to one queue or topic, in batches.
type sender struct {
	// label is like `queue "orders"`.
	label string
	fifo  bool
	// batchBytes is the most that call takes at once.
	batchBytes int
	call       func(context.Context, []outgoing) []error
	batcher    *conn.Batcher[outgoing]
}

func newQueueSender(group *wait.Group, api *conn.API, name, url string) *sender {
	return newSender(group, "queue", name, conn.MaxMessageSize, func(ctx context.Context, msgs []outgoing) []error {
		entries := make([]types.SendMessageBatchRequestEntry, len(msgs))
		for i, msg := range msgs {
			entries[i] = msg.SQSEntry(msg.deduplicationID, min(conn.SecondsUntil(msg.due), conn.MaxDelaySeconds))
		}
		return withCure(api.For(name).SendBatch(ctx, url, entries), "queue", name)
	})
}

func newTopicSender(group *wait.Group, api *conn.API, name, arn string) *sender {
	return newSender(group, "topic", name, maxTopicBatch, func(ctx context.Context, msgs []outgoing) []error {
		entries := make([]snstypes.PublishBatchRequestEntry, len(msgs))
		for i, msg := range msgs {
			entries[i] = msg.SNSEntry(msg.deduplicationID)
		}
		return withCure(api.For(arn).PublishBatch(ctx, arn, entries), "topic", name)
	})
}

func newSender(group *wait.Group, kind, name string, batchBytes int, call func(context.Context, []outgoing) []error) *sender {
	s := &sender{label: topology.Label(kind, name), fifo: awsname.IsFIFO(name), batchBytes: batchBytes, call: call}
	s.batcher = conn.NewBatcher(group, sendLinger, s.fits, call)
	return s
}

func (s *sender) fits(msgs []outgoing) bool {
	total := 0
	for _, msg := range msgs {
		total += msg.Size()
	}
	return total <= s.batchBytes
}

// encode readies a message that may take up to limit bytes. The failure record may be nil.
func (s *sender) encode(plain deadletter.Message, record []byte, limit int) (outgoing, error) {
	msg := outgoing{Message: wire.Encode(plain, record, s.fifo)}
	if size := msg.Size(); size > limit {
		return outgoing{}, fmt.Errorf("%w: %d bytes, and %s takes %d", driver.ErrTooLarge, size, s.label, limit)
	}
	if s.fifo {
		msg.deduplicationID = rand.Text()
	}
	return msg, nil
}

func (s *sender) send(ctx context.Context, msg outgoing) error {
	return s.explain(s.batcher.Do(ctx, msg))
}

// sendAll makes batches of its own from several messages: shared ones overtake
// one another, and are not always full.
func (s *sender) sendAll(ctx context.Context, msgs []outgoing) error {
	if len(msgs) == 1 {
		return s.send(ctx, msgs[0])
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(batchesAtOnce)
	if s.fifo {
		group.SetLimit(1)
	}
	for len(msgs) > 0 {
		n := min(len(msgs), conn.MaxBatch)
		for n > 1 && !s.fits(msgs[:n]) {
			n--
		}
		batch := msgs[:n]
		msgs = msgs[n:]
		// After a failure ctx has ended, so nothing more is sent.
		group.Go(func() error { return s.sendBatch(ctx, batch) })
	}
	return s.explain(group.Wait())
}

func (s *sender) sendBatch(ctx context.Context, msgs []outgoing) error {
	for tries, began := 1, time.Now(); ; tries++ {
		var failed []outgoing
		var cause error
		for i, err := range s.call(ctx, msgs) {
			switch {
			case conn.IsTransient(err):
				failed, cause = append(failed, msgs[i]), err
			case err != nil:
				return err
			case s.fifo && slices.ContainsFunc(failed, func(msg outgoing) bool { return msg.SameGroup(msgs[i].Message) }):
				return fmt.Errorf("a message was refused and a later one with its key was stored, so they cannot be put in order: %w", cause)
			}
		}
		if !conn.MayRepeat(cause, tries, began) {
			return cause
		}
		if !wait.Sleep(ctx, conn.QuickRetry.Delay(tries)) {
			return cause
		}
		msgs = failed
	}
}

// sendEach returns a result for each parcel. One that fails keeps back only the rest of its FIFO group.
func (s *sender) sendEach(ctx context.Context, parcels []driver.Parcel) []error {
	results := make([]error, len(parcels))
	conn.AtOnce(byGroup(parcels, s.fifo), func(_ int, places []int) {
		var failure error
		for _, place := range places {
			if failure != nil {
				results[place] = fmt.Errorf("held back by an earlier message with its key: %w", failure)
				continue
			}
			var msg outgoing
			msg, failure = s.encode(parcels[place].Message, parcels[place].Record, conn.MaxMessageSize)
			if failure == nil {
				failure = s.send(ctx, msg)
			}
			results[place] = failure
		}
	})
	return results
}

// byGroup gathers the places of the parcels that must go one after another. SQS
// may refuse one entry of a batch and store the next, so two messages of a FIFO
// group never share one.
func byGroup(parcels []driver.Parcel, fifo bool) (all [][]int) {
	indexOf := map[string]int{}
	for place, p := range parcels {
		group := wire.GroupOf(p.Message)
		index, begun := indexOf[group]
		if !begun || !fifo || group == "" {
			index, all = len(all), append(all, nil)
			indexOf[group] = index
		}
		all[index] = append(all[index], place)
	}
	return all
}

func (s *sender) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case conn.IsOversized(err):
		return fmt.Errorf("send to %s: %w: %w", s.label, driver.ErrTooLarge, err)
	default:
		return fmt.Errorf("send to %s: %w", s.label, err)
	}
}

// withCure explains a destination that does not exist, which only the send finds out.
func withCure(results []error, kind, name string) []error {
	for i, err := range results {
		if conn.IsNoQueue(err) || conn.IsNoTopic(err) {
			results[i] = fmt.Errorf("%w: %w", topology.Missing(kind, name), err)
		}
	}
	return results
}
