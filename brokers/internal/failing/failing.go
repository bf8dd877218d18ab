// Package failing keeps the operations on a broker that are failing or blocked
// now, for the health check. It makes no call to a broker itself.
package failing

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// blockedAfter is how long a write may wait for its broker unreported.
const blockedAfter = 10 * time.Second

// ErrUnanswered is the error of an operation that is blocked.
var ErrUnanswered = fmt.Errorf("the broker has not answered for over %v", blockedAfter)

// Op is one operation that may take many tries.
type Op struct {
	// Doing completes "cannot …", as in "write a retry".
	Doing string

	// The lock of its Ops guards these.
	err error
	at  time.Time
}

// Ops is a set of failing operations. Its zero value is empty.
type Ops struct {
	mu      sync.Mutex
	current map[*Op]struct{}
	// reportedAt is when a blocked operation was last reported.
	reportedAt time.Time
}

// Set makes err the error of op, until it is cleared.
func (o *Ops) Set(op *Op, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.set(op, err)
}

func (o *Ops) set(op *Op, err error) {
	if o.current == nil {
		o.current = map[*Op]struct{}{}
	}
	o.current[op], op.err, op.at = struct{}{}, err, time.Now()
}

// Clear forgets op.
func (o *Ops) Clear(op *Op) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.current, op)
}

// Try makes one try at op. If that is blocked, op's error becomes [ErrUnanswered],
// and report is called unless it lately was for another.
func (o *Ops) Try(op *Op, try func() error, report func()) error {
	defer o.Begin(op, report)()
	return try()
}

// Begin is like Try, for a try that has ended when end is called. That reports whether it was blocked.
func (o *Ops) Begin(op *Op, report func()) (end func() (wasBlocked bool)) {
	over := false
	blocked := time.AfterFunc(blockedAfter, func() {
		o.mu.Lock()
		if over {
			o.mu.Unlock()
			return
		}
		o.set(op, ErrUnanswered)
		first := time.Since(o.reportedAt) >= blockedAfter
		if first {
			o.reportedAt = time.Now()
		}
		o.mu.Unlock()
		if first {
			report()
		}
	})
	return func() bool {
		inTime := blocked.Stop()
		if !inTime {
			o.mu.Lock()
			defer o.mu.Unlock()
			over = true
		}
		return !inTime
	}
}

// Err reports the latest error of each kind of operation, however many are stuck.
func (o *Ops) Err() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	latest := map[string]*Op{}
	for op := range o.current {
		if other := latest[op.Doing]; other == nil || op.at.After(other.at) {
			latest[op.Doing] = op
		}
	}
	var errs []error
	for _, doing := range slices.Sorted(maps.Keys(latest)) {
		errs = append(errs, fmt.Errorf("cannot %s: %w", doing, latest[doing].err))
	}
	return errors.Join(errs...)
}
