package subscription

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/internal/attempt"
	"github.com/mulligan/mulligan/internal/wait"
)

const (
	// bytesLimit stops receiving, whatever the count, while the unsettled
	// deliveries of one subscription take this much memory.
	bytesLimit = 64 << 20
	// linger is how long room for part of a batch waits to become room for all.
	linger = 20 * time.Millisecond
)

// jobState is where a job is, from when the schedule adds it until it is finished.
type jobState int

const (
	// aside: in a write, a wait or a batch, with its key given up.
	aside jobState = iota
	// inLine: behind another job of its key.
	inLine
	// active: ready for a worker, or on one.
	active
	// parked: in a write, a wait or a batch, with its key kept.
	parked
)

// schedule decides which job may run and how many more may be received.
//
// Only active jobs count against the workers, so neither a busy key nor a
// stuck write keeps other messages out until the whole window is used.
type schedule struct {
	// ready has room for every job, so a send never blocks. A worker that gets nil ends.
	ready chan *job
	// addWorker starts one. It is called under the lock.
	addWorker func()
	// arrived follows the first job after an idle time, and drained is closed after the last of all.
	arrived, drained chan struct{}

	ordered                                 bool
	batch, concurrency, activeLimit, window int
	// turn lets one receiver at a time reserve, and wake rouses it.
	turn, wake chan struct{}

	mu sync.Mutex
	// lines has an entry for each key with an active or parked job.
	lines                         map[string]line
	jobs, bytes, active, reserved int
	// workers grows with the active jobs, up to concurrency.
	workers int
	// batched counts the jobs that wait in batches, and take no part of the window.
	batched int
	// Under a rate limit, unstarted counts the new jobs that have yet to pass it. unstartedLimit is 0 without one.
	unstarted, unstartedLimit int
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

func newSchedule(route driver.Route, flow driver.Flow, addWorker func()) *schedule {
	activeLimit := route.Concurrency + flow.ReadAhead
	return &schedule{
		ready:       make(chan *job, flow.Window+attempt.MaxBatched+route.Concurrency),
		addWorker:   addWorker,
		arrived:     make(chan struct{}, 1),
		drained:     make(chan struct{}),
		concurrency: route.Concurrency,
		ordered:     route.Ordering != driver.OrderNone,
		batch:       min(flow.Batch, activeLimit, flow.Window, cmp.Or(route.MostPrefetched, flow.Batch)),
		activeLimit: activeLimit,
		window:      flow.Window,
		turn:        make(chan struct{}, 1),
		wake:        make(chan struct{}, 1),
		lines:       map[string]line{},

		unstartedLimit: route.MostPrefetched,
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
	if s.bytes >= bytesLimit {
		return 0
	}
	room := min(s.activeLimit-s.active, s.window-s.jobs+s.batched)
	if s.unstartedLimit > 0 {
		room = min(room, s.unstartedLimit-s.unstarted)
	}
	return max(room-s.reserved, 0)
}

// add turns a reservation into jobs, of which the early ones stand aside.
func (s *schedule) add(reserved int, due, early []*job) {
	s.mu.Lock()
	defer s.unlock()
	s.reserved -= reserved
	if s.jobs == 0 && len(due)+len(early) > 0 {
		wait.Signal(s.arrived)
	}
	for _, j := range due {
		s.count(j, 1)
		if s.unstartedLimit > 0 {
			j.unstarted = true
			s.unstarted++
		}
		s.enqueue(j)
	}
	for _, j := range early {
		s.count(j, 1)
	}
}

// stepAside frees the worker and the key of a job, if it has them.
func (s *schedule) stepAside(j *job) {
	s.mu.Lock()
	defer s.unlock()
	if j.state != aside {
		s.deactivate(j)
		s.passKey(j)
		j.state = aside
	}
}

// park frees only the worker of a job that has its key.
func (s *schedule) park(j *job) {
	s.mu.Lock()
	defer s.unlock()
	s.deactivate(j)
	j.state = parked
}

// enterBatch parks an active job, unless limit jobs are in batches already.
func (s *schedule) enterBatch(j *job, limit int) (entered bool) {
	s.mu.Lock()
	defer s.unlock()
	if s.batched >= limit {
		return false
	}
	s.batched++
	s.deactivate(j)
	j.state = parked
	return true
}

// leaveBatch follows each enterBatch that returned true.
func (s *schedule) leaveBatch() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.batched--
}

// hasFollower reports whether another job waits for j's key.
func (s *schedule) hasFollower(j *job) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return j.next != nil
}

// markStarted is for a job that has passed the rate limit.
func (s *schedule) markStarted(j *job) {
	s.mu.Lock()
	defer s.unlock()
	s.uncountUnstarted(j)
}

func (s *schedule) limitUnstarted(limit int) {
	s.mu.Lock()
	defer s.unlock()
	s.unstartedLimit = limit
}

// resume lets a job run again: at once if it was parked, or else behind the others of its key.
func (s *schedule) resume(j *job) {
	s.mu.Lock()
	defer s.unlock()
	if j.state == parked {
		s.activate(j)
	} else {
		s.enqueue(j)
	}
}

// finish forgets a job that has been settled.
func (s *schedule) finish(j *job) {
	s.mu.Lock()
	defer s.unlock()
	s.deactivate(j)
	if j.state == aside {
		s.steps++
	} else {
		s.passKey(j)
	}
	s.count(j, -1)
}

// load is a schedule's state at one moment.
type load struct {
	jobs, active, batched, unstarted, steps int
	// full is set when the window has no room to speak of.
	full bool
	// longestKey has the longest line.
	longestKey  string
	longestLine int
}

func (s *schedule) load() load {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := load{
		jobs: s.jobs, active: s.active, batched: s.batched, unstarted: s.unstarted, steps: s.steps,
		full: s.jobs-s.batched > s.window-s.window/8 || s.bytes > bytesLimit/8*7,
	}
	for key, line := range s.lines {
		if line.length > now.longestLine {
			now.longestKey, now.longestLine = key, line.length
		}
	}
	return now
}

// rest ends the workers, unless there is a job. arrived then tells of the next.
func (s *schedule) rest() (resting bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.jobs > 0 {
		return false
	}
	for ; s.workers > 0; s.workers-- {
		s.ready <- nil
	}
	select {
	case <-s.arrived:
	default:
	}
	return true
}

// drain waits until no job is left, and closes ready. Nothing may be added after it.
func (s *schedule) drain() {
	s.mu.Lock()
	s.draining = true
	s.unlock()
	<-s.drained
}

func (s *schedule) count(j *job, sign int) {
	s.jobs += sign
	s.bytes += sign * j.envelope.Size
}

func (s *schedule) enqueue(j *job) {
	if key := j.envelope.Key; s.ordered && key != "" {
		before := s.lines[key]
		s.lines[key] = line{j, before.length + 1}
		if before.last != nil {
			before.last.next, j.state = j, inLine
			return
		}
	}
	s.activate(j)
}

func (s *schedule) activate(j *job) {
	s.active++
	j.state = active
	s.ready <- j
	if s.workers < min(s.active, s.concurrency) {
		s.workers++
		s.addWorker()
	}
}

// deactivate takes j out of the counts of those that want a worker. The caller sets its state.
func (s *schedule) deactivate(j *job) {
	if j.state == active {
		s.active--
	}
	s.uncountUnstarted(j)
}

func (s *schedule) uncountUnstarted(j *job) {
	if j.unstarted {
		j.unstarted = false
		s.unstarted--
	}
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
	if s.draining && s.jobs == 0 {
		s.draining = false
		close(s.ready)
		close(s.drained)
	}
}
