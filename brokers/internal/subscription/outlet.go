package subscription

import (
	"context"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/internal/wait"
)

// Outlet leads to one handler. Two subscriptions share it while a consumer drains an old broker.
type Outlet struct {
	// messages has room for one from each worker, so a send never blocks.
	messages    chan *message.Message
	withdrawing sync.Mutex

	// turns has an element for each attempt. It is nil where one subscription's workers are the bound.
	turns chan struct{}
	mu    sync.Mutex
	// keys has, for each key that is in an attempt, a channel that its end closes.
	keys map[string]chan struct{}
}

// NewOutlet is for one subscription or, if shared is set, for two.
func NewOutlet(concurrency int, shared bool) *Outlet {
	if !shared {
		return &Outlet{messages: make(chan *message.Message, concurrency)}
	}
	return &Outlet{
		messages: make(chan *message.Message, 2*concurrency),
		turns:    make(chan struct{}, concurrency), keys: map[string]chan struct{}{},
	}
}

// Messages is the channel for the router.
func (o *Outlet) Messages() <-chan *message.Message { return o.messages }

// Close comes after the subscriptions have ended, because the router then closes the handler's publisher.
func (o *Outlet) Close() { close(o.messages) }

// unread reports whether a message is waiting for the router to take it.
func (o *Outlet) unread() bool { return len(o.messages) > 0 }

// takeTurn keeps two subscriptions within one concurrency, and from overlapping a key.
// It returns nil if ctx ends or lost is closed first. leave may be called more than once.
func (o *Outlet) takeTurn(ctx context.Context, lost <-chan struct{}, key string) (leave func()) {
	if o.turns == nil {
		return func() {}
	}
	unlock := o.lockKey(ctx, lost, key)
	if unlock == nil {
		return nil
	}
	select {
	case o.turns <- struct{}{}:
		return sync.OnceFunc(func() {
			<-o.turns
			unlock()
		})
	case <-ctx.Done():
	case <-lost:
	}
	unlock()
	return nil
}

func (o *Outlet) lockKey(ctx context.Context, lost <-chan struct{}, key string) (unlock func()) {
	if key == "" {
		return func() {}
	}
	for {
		o.mu.Lock()
		ended, busy := o.keys[key]
		if !busy {
			ended = make(chan struct{})
			o.keys[key] = ended
		}
		o.mu.Unlock()
		if !busy {
			return func() {
				o.mu.Lock()
				defer o.mu.Unlock()
				delete(o.keys, key)
				close(ended)
			}
		}
		if !wait.Event(ctx, ended, lost) {
			return nil
		}
	}
}

// withdrawCancelled takes back the cancelled messages that nobody has read. The
// rest may change places, since no two of them have one key.
func (o *Outlet) withdrawCancelled() {
	o.withdrawing.Lock()
	defer o.withdrawing.Unlock()
	for range len(o.messages) {
		select {
		case msg := <-o.messages:
			if msg.Context().Err() != nil {
				msg.Nack()
			} else {
				o.messages <- msg
			}
		default:
		}
	}
}
