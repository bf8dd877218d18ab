package bench_test

import (
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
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
	// Keys is how many keys the messages share. With 0, each has its own.
	Keys int
	// Skew is the exponent of the keys' Zipf distribution. With 0, they have even shares.
	Skew float64
	// Strict holds a key's later messages back while one waits for its retry.
	Strict bool
	// FromFirst times all that follows the first call, and leaves no tenth out.
	FromFirst bool
}

// drawKeys returns each message's key, the same on every run, or nil if each has its own.
func (w *work) drawKeys() (keys []int) {
	if w.Keys == 0 {
		return nil
	}
	random := rand.New(rand.NewPCG(1, 2))
	if w.Skew == 0 {
		// Keys in a fixed rotation would put every failure on the same few.
		for len(keys) < w.Count {
			keys = append(keys, random.Perm(w.Keys)...)
		}
		return keys[:w.Count]
	}
	// rand.Zipf takes no exponent below 1.
	cumulative, total := make([]float64, w.Keys), 0.0
	for key := range cumulative {
		total += math.Pow(float64(key+1), -w.Skew)
		cumulative[key] = total
	}
	for range w.Count {
		key, _ := slices.BinarySearch(cumulative, total*random.Float64())
		keys = append(keys, key)
	}
	return keys
}

// ordered is whether each key's messages must succeed in order.
func (w *work) ordered() bool { return w.Keys > 0 && (w.Every == 0 || w.Strict) }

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

// keyOffset is where a payload holds its key, if that is shared. Its number comes first.
const keyOffset = 4

func payloadOf(number, size int) []byte {
	payload := make([]byte, size)
	binary.BigEndian.PutUint32(payload, uint32(number))
	return payload
}

// tally is the handler of every contender in Go. It counts what it is given,
// and times the messages' outcomes. Tally.java in package parallelconsumer must do the same.
type tally struct {
	work
	counts []atomic.Uint32
	// strays counts the messages that are no part of the work.
	strays atomic.Int64
	// overslept is by how much slept exceeds Sleep for each call.
	slept, overslept atomic.Int64
	// latest has the last message of each key to succeed, where the work is ordered.
	latest     []atomic.Int64
	outOfOrder atomic.Int64

	healthy, everyone countdown

	mu       sync.Mutex
	failedAt map[int]time.Time
	lateness []time.Duration
}

func newTally(w work) *tally {
	t := &tally{work: w, counts: make([]atomic.Uint32, w.Count), failedAt: map[int]time.Time{}}
	if w.ordered() {
		t.latest = make([]atomic.Int64, w.Keys)
	}
	t.healthy.start(w.Count-w.failing(), w.FromFirst)
	t.everyone.start(w.Count, w.FromFirst)
	return t
}

func (t *tally) handle(payload []byte) error {
	i := int(binary.BigEndian.Uint32(payload)) - t.From
	if i < 0 || i >= t.Count {
		t.strays.Add(1)
		return nil
	}
	call := t.counts[i].Add(1)
	if t.Sleep > 0 || t.fails(i) || t.latest != nil {
		return t.sleep(i, call, payload)
	}
	t.healthy.tick()
	t.everyone.tick()
	return nil
}

// sleep is apart from handle, so that a no-op does not pay for its stack.
func (t *tally) sleep(i int, call uint32, payload []byte) error {
	if t.fails(i) && t.Fault == flaky {
		defer t.clock(i, call, time.Now())
	}
	if t.Sleep > 0 && i >= t.SleepFrom {
		t.sleepCorrected()
	}
	switch {
	case !t.fails(i):
		t.healthy.tick()
	case t.Fault == permanent:
		return errPermanent
	case t.Fault != flaky || call == 1:
		return errPassing
	}
	if t.latest != nil {
		previous := t.latest[binary.BigEndian.Uint32(payload[keyOffset:])].Swap(int64(i))
		if previous > int64(i) {
			t.outOfOrder.Add(1)
		}
	}
	t.everyone.tick()
	return nil
}

// sleepCorrected takes Sleep on average, however much the runtime's timers overshoot.
// It makes up only one worker's share of the excess so far, because all may do so at once.
func (t *tally) sleepCorrected() {
	correction := min(time.Duration(t.overslept.Load())/concurrency, t.Sleep/2)
	asleep := time.Now()
	time.Sleep(t.Sleep - correction)
	took := time.Since(asleep)
	t.slept.Add(int64(took))
	t.overslept.Add(int64(took - t.Sleep))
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

func (c *countdown) start(from int, fromFirst bool) {
	c.timed, c.warm, c.done = int64(from)*9/10, make(chan struct{}), make(chan struct{})
	if fromFirst {
		c.timed = int64(from) - 1
	}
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
