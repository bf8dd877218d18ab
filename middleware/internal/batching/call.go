package batching

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/internal/wait"
)

// A call for several messages is taken to hang once it has lasted leastPatience,
// and patienceFactor times what such a call should take on top of that.
const leastPatience, patienceFactor = 15 * time.Second, 10

var errHangs = errors.New("the call has taken far longer than others, so its messages are tried apart")

// result is how a call has ended.
type result struct {
	verdicts []error
	err      error
	// cancelled is set if its context had ended by then, and hung if that was for taking too long.
	cancelled, hung bool
}

// call cancels a call that seems to hang well before its timeout, which all its keys would have to wait for.
func (b *Batcher) call(ctx context.Context, msgs []*message.Message) (r result) {
	var watch sync.WaitGroup
	defer watch.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	limited := ctx
	if b.cfg.Timeout > 0 {
		var stop context.CancelFunc
		limited, stop = context.WithTimeout(ctx, b.cfg.Timeout)
		defer stop()
	}
	began := time.Now()
	if len(msgs) > 1 {
		watch.Go(func() {
			for wait.Sleep(ctx, time.Second) {
				if b.pace.isFarBehind(len(msgs), time.Since(began)) {
					cancel(errHangs)
				}
			}
		})
	}

	r.verdicts, r.err = b.cfg.Call(limited, msgs)
	cause := context.Cause(limited)
	r.cancelled, r.hung = cause != nil, errors.Is(cause, errHangs) || errors.Is(cause, context.DeadlineExceeded)
	if r.err == nil && !r.cancelled {
		b.pace.add(len(msgs), time.Since(began))
	}
	return r
}

// pace is what the calls that have ended well say of the next.
type pace struct {
	mu sync.Mutex
	// slowest fades with each call, so that one bad moment is forgotten. largest is 0 before the first.
	slowest time.Duration
	largest int
}

func (p *pace) add(size int, took time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.slowest, p.largest = max(took, p.slowest-p.slowest/100), max(size, p.largest)
}

func (p *pace) isFarBehind(size int, lasted time.Duration) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.largest == 0 {
		return false
	}
	expected := p.slowest.Seconds() * max(float64(size)/float64(p.largest), 1)
	return (lasted - leastPatience).Seconds() >= patienceFactor*expected
}
