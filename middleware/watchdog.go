package middleware

import (
	"slices"
	"sync"
	"time"

	"github.com/mulligan/mulligan/internal/attempt"
)

// unwatched is the index of a call that the watchdog no longer has.
const unwatched = -1

// watchdog tells calls when they are overdue. They share one timer, since one
// for each call would cost a quick handler a fifth of its rate.
type watchdog struct {
	mu      sync.Mutex
	running []*timedCall
	timer   *time.Timer
	// deadline is the one that the timer is set for, or zero.
	deadline time.Time
}

func (w *watchdog) add(call *timedCall) {
	call.waiting.Add(1)
	w.mu.Lock()
	defer w.mu.Unlock()
	call.index, w.running = len(w.running), append(w.running, call)
	w.watch(call.Until)
}

func (w *watchdog) returned(call *timedCall) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if call.index == unwatched {
		close(call.overdue)
	} else {
		w.remove(call)
	}
}

func (w *watchdog) expire(call *timedCall) {
	call.overdue = make(chan struct{})
	w.remove(call)
}

func (w *watchdog) remove(call *timedCall) {
	last := len(w.running) - 1
	moved := w.running[last]
	w.running[call.index], moved.index = moved, call.index
	w.running[last], w.running, call.index = nil, w.running[:last], unwatched
	call.waiting.Done()
}

func (w *watchdog) watch(deadline time.Time) {
	if !w.deadline.IsZero() && !deadline.Before(w.deadline) {
		return
	}
	if w.timer != nil {
		w.timer.Stop()
	}
	w.deadline, w.timer = deadline, time.AfterFunc(time.Until(deadline.Add(attempt.UnwindGrace)), w.expireOverdue)
}

func (w *watchdog) expireOverdue() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.deadline = time.Time{}
	for _, call := range slices.Clone(w.running) {
		switch {
		case call.untimed:
		case time.Since(call.Until) < attempt.UnwindGrace:
			w.watch(call.Until)
		default:
			w.expire(call)
		}
	}
}
