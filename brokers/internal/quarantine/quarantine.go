// Package quarantine finds the message that kills a process, and spares those beside it.
// It says when a redelivery may run and in what company. It runs and settles none itself.
//
// A redelivery may follow a crash or a clean stop, and brokers do not say which.
// So it runs at full speed, with an entry in the crash log, and only an entry that no
// survival follows makes a suspect. Each further crash narrows the company that
// a suspect keeps: first a few other suspects, and then nobody.
package quarantine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/internal/wait"
)

// ErrSuspects is wrapped by [Quarantine.Err].
var ErrSuspects = errors.New("trying crash suspects")

// Process is what all the consumers of a client share.
type Process struct {
	gate    *exclusiveGate
	started time.Time
}

// NewProcess counts the process's life from now.
func NewProcess() *Process { return &Process{gate: newExclusiveGate(), started: time.Now()} }

func (p *Process) uptime() time.Duration { return time.Since(p.started) }

// ClosedFor returns the consumer whose suspect is keeping new attempts out, or "".
func (p *Process) ClosedFor() string { return p.gate.closedFor() }

// Config is what a [Quarantine] needs of its subscription.
type Config struct {
	Process *Process
	// Broker has the crash log, in the route's suspect queue.
	Broker driver.Operator
	Route  driver.Route
	// Running ends when the subscription begins to stop, and Grace when it must have.
	Running, Grace context.Context
	// Background is given the goroutines that the subscription must wait for.
	Background *sync.WaitGroup
	// RepeatUntilDone calls op until it works, and returns false if Running ends or abort is closed first.
	RepeatUntilDone func(doing string, abort <-chan struct{}, op func() error) bool
	Log             *slog.Logger
}

// Quarantine serves one subscription. It is safe for concurrent use.
type Quarantine struct {
	cfg      Config
	crashLog *crashLog

	// groupPermits let suspects run beside others. Each that survives gives back
	// two, so they are cleared in groups that double.
	groupPermits chan struct{}
	// soloPermit lets one suspect wait at the gate, which takes a worker.
	soloPermit chan struct{}

	mu       sync.Mutex
	suspects int
}

// New does no I/O.
func New(cfg Config) *Quarantine {
	return &Quarantine{
		cfg:          cfg,
		crashLog:     newCrashLog(cfg.Broker, cfg.Route.SuspectQueue, cfg.Log),
		groupPermits: make(chan struct{}, cfg.Route.Concurrency),
		soloPermit:   make(chan struct{}, 1),
	}
}

// Enter precedes the attempt at a first delivery, and waits while a suspect runs
// alone. It returns false if the subscription stops or lost is closed first.
func (q *Quarantine) Enter(lost <-chan struct{}) bool {
	return q.cfg.Process.gate.enter(q.cfg.Running, lost)
}

// Leave follows each Enter that returned true.
func (q *Quarantine) Leave() { q.cfg.Process.gate.leave() }

// Err is nil unless suspects await a trial or are in one.
func (q *Quarantine) Err() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.suspects == 0:
		return nil
	case q.cfg.Process.ClosedFor() == q.cfg.Route.Consumer:
		return fmt.Errorf("%w: %d are left, and every handler of this client waits while one runs alone", ErrSuspects, q.suspects)
	default:
		return fmt.Errorf("%w: %d are left, and other messages of their keys may wait", ErrSuspects, q.suspects)
	}
}

// addSuspect starts again from one permit of each kind, if there was no other suspect.
func (q *Quarantine) addSuspect() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.suspects == 0 {
		for len(q.groupPermits) > 0 {
			<-q.groupPermits
		}
		wait.Signal(q.groupPermits)
		wait.Signal(q.soloPermit)
	}
	q.suspects++
}

// removeSuspect takes back the suspect's permit, which may be nil.
func (q *Quarantine) removeSuspect(permits chan struct{}, survived bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	wait.Signal(permits)
	if survived {
		wait.Signal(permits)
	}
	q.suspects--
}
