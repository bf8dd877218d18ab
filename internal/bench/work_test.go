package bench_test

import (
	"encoding/binary"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// maxAttempts is every contender's bound on attempts.
const maxAttempts = 3

// fault is what is wrong with the messages that fail.
type fault string

const (
	poison    fault = "poison"    // fails every attempt
	permanent fault = "permanent" // fails in a way that needs no second attempt
	flaky     fault = "flaky"     // fails its first attempt
	stranded  fault = "stranded"  // fails its first attempt, and is not waited for
)

var errPassing, errPermanent = errors.New("charge card: 503 Service Unavailable"), errors.New("parse order: no such currency")

// work is what a handler does with the messages numbered From up to From+Count.
type work struct {
	From, Count int
	// Each call sleeps, but for the first SleepFrom messages.
	Sleep     time.Duration
	SleepFrom int
	// One message in Every has the Fault, and is retried after Delay.
	Every int
	Fault fault
	Delay time.Duration
}

func (w *work) fails(i int) bool { return w.Every > 0 && i%w.Every == 0 }

func (w *work) failing() int {
	if w.Every == 0 {
		return 0
	}
	return (w.Count + w.Every - 1) / w.Every
}

// calls is how often the handler must see the i-th message.
func (w *work) calls(i int) byte {
	switch {
	case w.fails(i) && w.Fault == poison:
		return maxAttempts
	case w.fails(i) && w.Fault == flaky:
		return 2
	default:
		return 1
	}
}

func (w *work) deadLetters() int {
	if w.Fault == poison || w.Fault == permanent {
		return w.failing()
	}
	return 0
}

func payloadOf(number, size int) []byte {
	payload := make([]byte, size)
	binary.BigEndian.PutUint32(payload, uint32(number))
	return payload
}

// tally is the handler of every contender in Go. It counts what it is given,
// and times the messages' outcomes.
type tally struct {
	work
	counts []atomic.Uint32
	// strays counts the messages that are no part of the work.
	strays, slept atomic.Int64

	healthy, everyone countdown

	mu       sync.Mutex
	failedAt map[int]time.Time
	lateness []time.Duration
}

func newTally(w work) *tally {
	t := &tally{work: w, counts: make([]atomic.Uint32, w.Count), failedAt: map[int]time.Time{}}
	t.healthy.start(w.Count - w.failing())
	t.everyone.start(w.Count)
	return t
}

func (t *tally) handle(payload []byte) error {
	i := int(binary.BigEndian.Uint32(payload)) - t.From
	if i < 0 || i >= t.Count {
		t.strays.Add(1)
		return nil
	}
	call := t.counts[i].Add(1)
	if t.Sleep > 0 || t.fails(i) {
		return t.sleep(i, call)
	}
	t.healthy.tick()
	t.everyone.tick()
	return nil
}

// sleep is apart from handle, so that a no-op does not pay for its stack.
func (t *tally) sleep(i int, call uint32) error {
	if t.fails(i) && t.Fault == flaky {
		defer t.clock(i, call, time.Now())
	}
	if t.Sleep > 0 && i >= t.SleepFrom {
		asleep := time.Now()
		time.Sleep(t.Sleep)
		t.slept.Add(int64(time.Since(asleep)))
	}
	switch {
	case !t.fails(i):
		t.healthy.tick()
	case t.Fault == permanent:
		return errPermanent
	case t.Fault != flaky || call == 1:
		return errPassing
	}
	t.everyone.tick()
	return nil
}

// clock notes when a flaky message's first call ended, and how late its second began.
func (t *tally) clock(i int, call uint32, called time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if call == 1 {
		t.failedAt[i] = time.Now()
	} else {
		t.lateness = append(t.lateness, called.Sub(t.failedAt[i])-t.Delay)
	}
}

// stored is called when the broker has confirmed a dead letter, or a stranded retry.
func (t *tally) stored() { t.everyone.tick() }

// countdown takes the rate of events after the first tenth, so that neither a
// start nor what a contender has read ahead by then counts for much.
type countdown struct {
	left         atomic.Int64
	timed        int64
	began, ended time.Time
	warm, done   chan struct{}
}

func (c *countdown) start(from int) {
	c.timed, c.warm, c.done = int64(from)*9/10, make(chan struct{}), make(chan struct{})
	c.left.Store(int64(from))
}

func (c *countdown) tick() {
	left := c.left.Add(-1)
	if left == c.timed {
		c.began = time.Now()
		close(c.warm)
	}
	if left == 0 {
		<-c.warm
		c.ended = time.Now()
		close(c.done)
	}
}

// rate is 0 until the count has ended.
func (c *countdown) rate() float64 {
	select {
	case <-c.done:
		return float64(c.timed) / c.ended.Sub(c.began).Seconds()
	default:
		return 0
	}
}
