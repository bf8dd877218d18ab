// Package batching gathers messages that arrive one at a time into calls for many, and
// splits a call that fails until it knows whose failure that is. It keeps each key in
// order, and knows nothing of handlers, retries or brokers.
package batching

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
)

// hurriedWait takes the place of a longer wait while a key can move on only by one message a batch.
const hurriedWait = 5 * time.Millisecond

// Config says how a [Batcher] makes its calls.
type Config struct {
	Size, Concurrency int
	// Timeout is for each call, and 0 means none.
	Wait, Timeout time.Duration
	// AwaitRepeat comes before each call for a part of a batch that has failed. It returns false if ctx ends.
	AwaitRepeat func(ctx context.Context) bool
	// Call returns a verdict for each message, or else the failure of them all. It must not modify the messages.
	Call func(ctx context.Context, msgs []*message.Message) (verdicts []error, err error)
}

// Entry is a message that is to be in a batch.
type Entry struct {
	Message *message.Message
	// Key is empty for a message that has no order.
	Key string
	// PassKey may be nil. It is called once the message has its place, so that the next
	// of its key may come, and reports whether that one is kept waiting all the same.
	PassKey func() (keptWaiting bool)
	// Interrupted may be nil. It tells of a stop at once, where contexts end one by one.
	Interrupted func() bool
	// Expires, unless it is zero, is when it gets the verdict [ErrExpired] in place of a call.
	Expires time.Time
}

// ErrExpired is the verdict on an entry that has waited past its Expires.
var ErrExpired = errors.New("the message expired while it waited for a batch")

// member is an entry from its arrival until its verdict. The batcher's lock guards it.
type member struct {
	Entry
	verdict chan error
	// cancel is set while it is in a call.
	cancel context.CancelFunc
	// left is set once its context has ended.
	left bool
}

func (m *member) hasLeft() bool { return m.left || m.Interrupted != nil && m.Interrupted() }

func (m *member) hasExpired() bool { return !m.Expires.IsZero() && !time.Now().Before(m.Expires) }

// lane has the members of one key.
type lane struct {
	// pooled counts those in the pool, and taken those in a batch, until their verdicts.
	pooled, taken int
	// blocked wait for those to end, in order.
	blocked []*member
}

// Batcher is safe for concurrent use. It has goroutines only for the calls that are running.
type Batcher struct {
	cfg Config

	mu sync.Mutex
	// pool has the members that the next batches will take, and due is when they have waited enough.
	pool  []*member
	due   time.Time
	timer *time.Timer
	lanes map[string]*lane
	// parts are those of failed batches, which come before new ones.
	parts []*part
	calls int
	pace  pace
}

// New returns an empty batcher.
func New(cfg Config) *Batcher { return &Batcher{cfg: cfg, lanes: map[string]*lane{}} }

// Do returns the verdict on e. If ctx ends first, e leaves at once or, if it is in a
// call, cancels that and waits for it.
func (b *Batcher) Do(ctx context.Context, e Entry) error {
	m := &member{Entry: e, verdict: make(chan error, 1)}
	b.mu.Lock()
	b.admit(m)
	b.startCalls()
	b.mu.Unlock()

	select {
	case err := <-m.verdict:
		return err
	case <-ctx.Done():
	}
	b.mu.Lock()
	m.left = true
	cancel := m.cancel
	b.mu.Unlock()
	if cancel == nil && len(m.verdict) == 0 {
		return ctx.Err()
	}
	if cancel != nil {
		cancel()
	}
	return <-m.verdict
}

// admit puts m in the pool, unless it must wait for others of its key.
func (b *Batcher) admit(m *member) {
	if m.Key != "" {
		l := b.lanes[m.Key]
		if l == nil {
			l = &lane{}
			b.lanes[m.Key] = l
		}
		if l.taken > 0 || l.pooled == b.cfg.Size {
			l.blocked = append(l.blocked, m)
			return
		}
		l.pooled++
	}
	b.pool = append(b.pool, m)
	if len(b.pool) == 1 {
		b.setDue(b.cfg.Wait)
	}
	if m.PassKey == nil {
		return
	}
	keptWaiting := m.PassKey()
	if keptWaiting && time.Until(b.due) > hurriedWait {
		b.setDue(hurriedWait)
	}
}

func (b *Batcher) setDue(wait time.Duration) {
	if b.timer != nil {
		b.timer.Stop()
	}
	b.due, b.timer = time.Now().Add(wait), time.AfterFunc(wait, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.startCalls()
	})
}

// startCalls leaves the pool to grow while no call can start, so that batches are fullest under load.
func (b *Batcher) startCalls() {
	for b.calls < b.cfg.Concurrency {
		switch {
		case len(b.parts) > 0:
			next := b.parts[0]
			b.parts = b.parts[1:]
			b.start(next)
		case len(b.pool) >= b.cfg.Size, len(b.pool) > 0 && !time.Now().Before(b.due):
			b.start(&part{members: b.take()})
		default:
			return
		}
	}
}

// take empties the pool of one batch, and of the later members of its keys.
func (b *Batcher) take() []*member {
	size := min(b.cfg.Size, len(b.pool))
	batch, rest := b.pool[:size:size], b.pool[size:]
	for _, m := range batch {
		if l := b.lanes[m.Key]; l != nil {
			l.pooled--
			l.taken++
		}
	}
	b.pool = nil
	later := map[*lane][]*member{}
	for _, m := range rest {
		if l := b.lanes[m.Key]; l != nil && l.taken > 0 {
			later[l] = append(later[l], m)
		} else {
			b.pool = append(b.pool, m)
		}
	}
	for l, members := range later {
		l.pooled, l.blocked = 0, append(members, l.blocked...)
	}
	return batch
}

// finish gives a member that was taken its verdict.
func (b *Batcher) finish(m *member, verdict error) {
	m.verdict <- verdict
	l := b.lanes[m.Key]
	if l == nil {
		return
	}
	l.taken--
	if l.taken > 0 {
		return
	}
	delete(b.lanes, m.Key)
	for _, next := range l.blocked {
		b.admit(next)
	}
}
