package brokers

import (
	"context"
	"sync"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/internal/wait"
)

const (
	// heldBytesLimit stops receiving, whatever the count, while the unsettled
	// deliveries of one subscription hold this much memory.
	heldBytesLimit = 64 << 20
	// linger is how long room for part of a batch waits to become room for all.
	linger = 20 * time.Millisecond
)

// schedule decides which job may run and how many more may be received.
//
// A job is held from admit until finish. While held it is active (ready or
// running), or behind another job of its key, or in a write or a wait: aside
// if it has given up its key, and parked if it keeps it.
// Only active jobs count against the workers, so neither a busy key nor a
// stuck write keeps other messages out until the whole window is used.
type schedule struct {
	// ready has room for the whole window, so a send never blocks.
	ready chan *job

	ordered                    bool
	batch, activeLimit, window int
	// turn admits one receiver at a time to reserve, and wake rouses it.
	turn, wake chan struct{}

	mu sync.Mutex
	// lines has an entry for each key with an active or parked job.
	lines                             map[string]line
	held, heldBytes, active, reserved int
	// steps counts the jobs that have left a worker or been settled.
	steps int
	// wanted is the room that the waiting receiver needs, or 0.
	wanted   int
	draining bool
}

// line is the jobs of one key, which are linked from the first.
type line struct {
	last   *job
	length int
}

func newSchedule(route driver.Route, flow driver.Flow) *schedule {
	activeLimit := route.Concurrency + flow.ReadAhead
	return &schedule{
		ready:       make(chan *job, flow.Window),
		ordered:     route.Ordering != OrderNone,
		batch:       min(flow.Batch, activeLimit, flow.Window),
		activeLimit: activeLimit,
		window:      flow.Window,
		turn:        make(chan struct{}, 1),
		wake:        make(chan struct{}, 1),
		lines:       map[string]line{},
	}
}

// reserve waits for room and claims up to a batch of it. It returns 0 when ctx ends.
func (s *schedule) reserve(ctx context.Context) int {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return 0
	}
	var lingering <-chan time.Time
	for least := s.batch; ctx.Err() == nil; {
		room, claimed := s.claim(least)
		if claimed {
			return room
		}
		if room > 0 && lingering == nil {
			lingering = time.After(linger)
		}
		select {
		case <-s.wake:
		case <-lingering:
			least = 1
		case <-ctx.Done():
		}
	}
	return 0
}

// claim reserves the room if there is at least that much. If not, it asks to be
// woken when there is enough or, while there is none, when there is any.
func (s *schedule) claim(least int) (room int, claimed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	room = min(s.room(), s.batch)
	switch {
	case room >= least:
		s.reserved += room
		s.wanted = 0
		return room, true
	case room > 0:
		s.wanted = least
	default:
		s.wanted = 1
	}
	return room, false
}

func (s *schedule) room() int {
	if s.heldBytes >= heldBytesLimit {
		return 0
	}
	return min(s.activeLimit-s.active, s.window-s.held) - s.reserved
}

// admit turns a reservation into held jobs, of which those in aside are not to run yet.
func (s *schedule) admit(reserved int, due, aside []*job) {
	s.mu.Lock()
	defer s.unlock()
	s.reserved -= reserved
	for _, j := range due {
		s.hold(j, 1)
		s.enqueue(j)
	}
	for _, j := range aside {
		s.hold(j, 1)
	}
}

// resume lets a job that was aside run again, behind the others of its key.
func (s *schedule) resume(j *job) {
	s.mu.Lock()
	defer s.unlock()
	s.enqueue(j)
}

// stepAside frees the worker and the key of a job that is not yet settled.
func (s *schedule) stepAside(j *job) {
	s.mu.Lock()
	defer s.unlock()
	s.vacate(j)
}

// park frees the worker of a job that keeps its key.
func (s *schedule) park() {
	s.mu.Lock()
	defer s.unlock()
	s.active--
}

// unpark lets a parked job run again.
func (s *schedule) unpark(j *job) {
	s.mu.Lock()
	defer s.unlock()
	s.activate(j)
}

// finishParked forgets a job that was settled while it was parked.
func (s *schedule) finishParked(j *job) {
	s.mu.Lock()
	defer s.unlock()
	s.passKey(j)
	s.hold(j, -1)
}

// finishActive forgets a job that its worker has settled.
func (s *schedule) finishActive(j *job) {
	s.mu.Lock()
	defer s.unlock()
	s.vacate(j)
	s.hold(j, -1)
}

// finishAside forgets a job that was settled while it was aside.
func (s *schedule) finishAside(j *job) {
	s.mu.Lock()
	defer s.unlock()
	s.steps++
	s.hold(j, -1)
}

// load is a schedule's state at one moment.
type load struct {
	held, active, steps int
	// full is set when the window has no room to speak of.
	full bool
	// longestKey has the longest line.
	longestKey  string
	longestLine int
}

func (s *schedule) load() load {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := load{held: s.held, active: s.active, steps: s.steps, full: s.held > s.window-s.window/8 || s.heldBytes > heldBytesLimit/8*7}
	for key, line := range s.lines {
		if line.length > now.longestLine {
			now.longestKey, now.longestLine = key, line.length
		}
	}
	return now
}

// drain closes ready as soon as no job is held. Nothing may be admitted after it.
func (s *schedule) drain() {
	s.mu.Lock()
	defer s.unlock()
	s.draining = true
}

func (s *schedule) hold(j *job, sign int) {
	s.held += sign
	s.heldBytes += sign * j.envelope.Size
}

func (s *schedule) enqueue(j *job) {
	if key := j.envelope.Key; s.ordered && key != "" {
		before := s.lines[key]
		s.lines[key] = line{j, before.length + 1}
		if before.last != nil {
			before.last.next = j
			return
		}
	}
	s.activate(j)
}

func (s *schedule) activate(j *job) {
	s.active++
	s.ready <- j
}

func (s *schedule) vacate(j *job) {
	s.active--
	s.passKey(j)
}

func (s *schedule) passKey(j *job) {
	s.steps++
	if next := j.next; next != nil {
		j.next = nil
		rest := s.lines[j.envelope.Key]
		s.lines[j.envelope.Key] = line{rest.last, rest.length - 1}
		s.activate(next)
	} else if s.ordered {
		delete(s.lines, j.envelope.Key)
	}
}

// unlock passes on what the change made possible.
func (s *schedule) unlock() {
	defer s.mu.Unlock()
	if s.wanted > 0 && s.room() >= s.wanted {
		s.wanted = 0
		wait.Signal(s.wake)
	}
	if s.draining && s.held == 0 {
		s.draining = false
		close(s.ready)
	}
}
