package scan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/mulligan/mulligan/brokers/sqs/internal/conn"
	"github.com/mulligan/mulligan/brokers/sqs/internal/topology"
	"github.com/mulligan/mulligan/brokers/sqs/internal/wire"
	"github.com/mulligan/mulligan/internal/wait"
)

// visibilityPerMessage lengthens the visibility timeout in a large set, which then needs
// at most 40 calls a second to extend.
const visibilityPerMessage = 5 * time.Millisecond

var errNotHidden = errors.New("the scan is not hiding this message")

// hiddenSet keeps a cursor's messages hidden. A lease each would cost too much memory.
type hiddenSet struct {
	api   *conn.API
	queue topology.Queue
	log   *slog.Logger
	// visibility is the least visibility timeout that a message is given.
	visibility time.Duration

	// renewer extends their visibility until closing is closed, and calls runs the batches.
	renewer, calls *wait.Group
	closing        chan struct{}
	deletes        *conn.Batcher[string]
	changes        *conn.Batcher[conn.VisibilityChange]
	removed        atomic.Int64
	// renewing keeps an extension from overtaking a release.
	renewing sync.Mutex

	mu sync.Mutex
	// messages is by message id.
	messages map[string]*hiddenMessage
	received int
	// deleting counts those in messages whose delete is under way.
	deleting  int
	changedAt time.Time
	// deleted has the messages whose delete has begun.
	deleted conn.RecentIDs
}

type hiddenMessage struct {
	conn.Handle
	// order counts up as messages are received.
	order int
	// renewAt is half way through its visibility, and deadline is when SQS allows no more.
	renewAt, deadline time.Time
}

func newHiddenSet(api *conn.API, q topology.Queue, visibility time.Duration, log *slog.Logger) *hiddenSet {
	h := &hiddenSet{
		api: api, queue: q, visibility: visibility, log: log.With("queue", q.Name),
		renewer: wait.NewGroup(), calls: wait.NewGroup(), closing: make(chan struct{}), messages: map[string]*hiddenMessage{},
	}
	h.deletes, h.changes = api.NewDeleter(h.calls, q.URL, conn.ShortLinger), api.NewVisibilityChanger(h.calls, q.URL)
	h.renewer.Go(func() {
		for wait.SleepUnless(h.renewer.Context(), visibility/8, h.closing) {
			h.renew(h.renewer.Context())
		}
	})
	return h
}

func (h *hiddenSet) size() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.messages)
}

// undeleted is the size without the messages that SQS may have deleted already.
func (h *hiddenSet) undeleted() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.messages) - h.deleting
}

// lastChange is when a message was last received or deleted.
func (h *hiddenSet) lastChange() time.Time {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.changedAt
}

func (h *hiddenSet) currentVisibility() time.Duration {
	return h.visibility + (time.Duration(h.size()) * visibilityPerMessage).Truncate(time.Second)
}

func (h *hiddenSet) receive(ctx context.Context, count int, wait time.Duration) ([]types.Message, error) {
	visibility, now := h.currentVisibility(), time.Now()
	messages, err := h.api.Receive(ctx, h.queue.Name, h.queue.URL, count, wait, visibility)
	if err != nil {
		return nil, err
	}
	duplicates := h.add(messages, now, visibility)
	failures := make([]error, len(duplicates))
	conn.AtOnce(duplicates, func(i int, handle string) {
		err := h.deletes.Do(ctx, handle)
		if !conn.IsStale(err) {
			failures[i] = err
		}
	})
	if err := cmp.Or(failures...); err != nil {
		h.log.Warn("SQS gave a removed letter again, and it cannot be deleted again, so it may come back", "error", err)
	}
	return messages, nil
}

// add returns the handles of the messages that have come again since their delete began.
func (h *hiddenSet) add(messages []types.Message, asked time.Time, visibility time.Duration) (duplicates []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, m := range messages {
		id, latest := aws.ToString(m.MessageId), conn.Handle{Value: aws.ToString(m.ReceiptHandle), Receives: wire.ReceiveCount(m)}
		h.received++
		h.changedAt = time.Now()
		if h.deleted.Has(id) {
			duplicates = append(duplicates, latest.Value)
			continue
		}
		if earlier := h.messages[id]; earlier != nil {
			latest = earlier.Later(latest)
		}
		h.messages[id] = &hiddenMessage{latest, h.received, asked.Add(visibility / 2), asked.Add(conn.MaxHidden)}
	}
	return duplicates
}

// filter returns the messages for which test is true, in the order of receiving.
func (h *hiddenSet) filter(test func(*hiddenMessage) bool) (chosen []*hiddenMessage) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, m := range h.messages {
		if test(m) {
			chosen = append(chosen, m)
		}
	}
	slices.SortFunc(chosen, func(a, b *hiddenMessage) int { return cmp.Compare(a.order, b.order) })
	return chosen
}

// renew leaves a failure to its next round. A message that becomes visible
// meanwhile is not lost: it is received again, or stays for the next scan.
func (h *hiddenSet) renew(ctx context.Context) {
	h.renewing.Lock()
	defer h.renewing.Unlock()
	visibility, now := h.currentVisibility(), time.Now()
	due := h.filter(func(m *hiddenMessage) bool { return m.renewAt.Before(now) && now.Add(visibility).Before(m.deadline) })
	failures := make([]error, len(due))
	conn.AtOnce(due, func(i int, m *hiddenMessage) {
		if wait.IsClosed(h.closing) {
			return
		}
		now := time.Now()
		err := h.changes.Do(ctx, conn.VisibilityChange{Handle: m.Value, Until: now.Add(visibility)})
		switch {
		case err == nil:
			m.renewAt = now.Add(visibility / 2)
		case conn.IsStale(err):
			m.deadline = now
		default:
			failures[i] = err
		}
	})
	if err := cmp.Or(failures...); err != nil {
		h.log.Warn("cannot keep letters hidden while they are read; trying again", "error", err)
	}
}

func (h *hiddenSet) remove(ctx context.Context, ids []string) error {
	failures := make([]error, len(ids))
	conn.AtOnce(ids, func(i int, id string) { failures[i] = h.delete(ctx, id) })
	if err := cmp.Or(failures...); err != nil {
		return fmt.Errorf("delete from queue %q: %w", h.queue.Name, err)
	}
	return nil
}

func (h *hiddenSet) delete(ctx context.Context, id string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	m := h.messages[id]
	if m == nil {
		return errNotHidden
	}
	h.deleting++
	h.deleted.Add(id)
	h.changedAt = time.Now()
	h.mu.Unlock()
	err := h.deletes.Do(ctx, m.Value)
	h.mu.Lock()
	h.deleting--
	h.changedAt = time.Now()
	if err == nil {
		h.removed.Add(1)
		delete(h.messages, id)
	}
	return err
}

// releaseAll makes every message visible, once no extension can overtake that.
func (h *hiddenSet) releaseAll(ctx context.Context) error {
	if wait.IsClosed(h.closing) {
		return nil
	}
	close(h.closing)
	h.renewer.Drain(ctx)
	defer h.calls.Stop()
	return h.makeVisible(ctx, h.filter(func(*hiddenMessage) bool { return true }))
}

// release makes some messages visible, and forgets them.
func (h *hiddenSet) release(ctx context.Context, ids []string) error {
	h.renewing.Lock()
	defer h.renewing.Unlock()
	var chosen []*hiddenMessage
	h.mu.Lock()
	for _, id := range ids {
		if m := h.messages[id]; m != nil {
			chosen = append(chosen, m)
			delete(h.messages, id)
		}
	}
	h.mu.Unlock()
	// Nothing will release them later, so an interrupt must not leave them hidden.
	return h.makeVisible(context.WithoutCancel(ctx), chosen)
}

func (h *hiddenSet) makeVisible(ctx context.Context, all []*hiddenMessage) error {
	failures := make([]error, len(all))
	conn.AtOnce(all, func(i int, m *hiddenMessage) {
		err := h.changes.Do(ctx, conn.VisibilityChange{Handle: m.Value})
		if !conn.IsStale(err) {
			failures[i] = err
		}
	})
	if err := cmp.Or(failures...); err != nil {
		return fmt.Errorf("release the letters of queue %q, which reappear by themselves within %v: %w", h.queue.Name, h.currentVisibility(), err)
	}
	return nil
}
