package sqs

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/mulligan/mulligan/internal/wait"
)

// maxHidden is how long after its receive a message can be kept invisible: 12
// hours, less a margin for rounding and for the time that calls take.
const maxHidden = 12*time.Hour - time.Minute

var errLost = errors.New("the message's lease has run out")

// lease keeps one received message invisible until it is settled.
type lease struct {
	stream     *stream
	receivedAt time.Time
	// id and handle are guarded by the stream's duplicateFilter, which sets the one and may replace the other.
	id     string
	handle handle

	// turn is held for each change of visibility: an extension that overtook a
	// retry's delay would replace it.
	turn        chan struct{}
	lost, ended chan struct{}
	lose, end   func()
}

func (s *stream) newLease(receipt string, receivedAt time.Time) *lease {
	l := &lease{
		stream: s, handle: handle{receipt: receipt}, receivedAt: receivedAt,
		turn: make(chan struct{}, 1), lost: make(chan struct{}), ended: make(chan struct{}),
	}
	l.lose = sync.OnceFunc(func() { close(l.lost) })
	l.end = sync.OnceFunc(func() { close(l.ended) })
	s.leases.Add(1)
	s.crew.Go(func() {
		defer s.leases.Add(-1)
		l.keep()
	})
	return l
}

// leaseMargin is how long before another process can have a message its handler is told.
func leaseMargin(length time.Duration) time.Duration { return min(length/10, time.Second) }

// keep extends the lease after each third of it, which leaves time to try again.
func (l *lease) keep() {
	s, length := l.stream, l.stream.route.Lease
	defer s.duplicates.forget(l)
	margin := leaseMargin(length)
	deadline := l.receivedAt.Add(length - margin)
	for pause, failures := time.Until(l.receivedAt.Add(length/3)), 0; wait.SleepUnless(s.crew.ctx, min(pause, time.Until(deadline)), l.ended); {
		until := l.within(time.Now().Add(length))
		ctx, cancel := context.WithDeadline(s.crew.ctx, deadline)
		err := l.hide(ctx, until, func() {})
		cancel()
		switch {
		case isClosed(l.ended):
			return
		case err == nil:
			deadline, pause, failures = until.Add(-margin), length/3, 0
		case isClosed(l.lost) || !time.Now().Before(deadline):
			l.lose()
			s.log.Warn("cannot extend a message's lease; it may be delivered again", "error", err)
			return
		default:
			failures++
			pause = hiccup.Delay(failures)
		}
	}
}

// within brings t forward to the last moment at which the message can be hidden.
func (l *lease) within(t time.Time) time.Time {
	if limit := l.receivedAt.Add(maxHidden); t.After(limit) {
		return limit
	}
	return t
}

// hide makes the message visible at until, and calls hidden before any other change.
func (l *lease) hide(ctx context.Context, until time.Time, hidden func()) error {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if isClosed(l.lost) || isClosed(l.ended) {
		return errLost
	}
	err := l.stream.hidings.do(ctx, hiding{l.stream.duplicates.receiptOf(l), until})
	if err == nil {
		hidden()
		return nil
	}
	if isStale(err) {
		l.lose()
	}
	return fmt.Errorf("change visibility in queue %q: %w", l.stream.route.Queue, err)
}

// postpone gives the message up until due.
func (l *lease) postpone(ctx context.Context, due time.Time) error {
	until := l.within(due)
	if until.Before(due) {
		l.stream.log.Warn("SQS hides a message for 12 hours at most, so this retry will come early", "retry_at", due)
	}
	return l.hide(ctx, until, l.end)
}

// release makes the message visible, once this stream's own polls can no longer
// take it and spend another of its receives.
func (l *lease) release() {
	if isClosed(l.lost) {
		l.end()
		return
	}
	s := l.stream
	s.crew.Go(func() {
		defer l.end()
		s.awaitPolls()
		if err := l.postpone(s.crew.ctx, time.Now()); err != nil {
			s.log.Warn("cannot release a message; it comes back when its lease ends", "error", err)
		}
	})
}

// remove deletes the message, and tries for as long as the lease can be kept.
func (l *lease) remove() {
	s := l.stream
	s.duplicates.settle(l)
	s.crew.Go(func() {
		defer l.end()
		for failures := 1; !isClosed(l.lost); failures++ {
			err := s.deletes.do(s.crew.ctx, s.duplicates.receiptOf(l))
			if err == nil {
				return
			}
			if isStale(err) || isNoQueue(err) {
				s.log.Warn("cannot delete a settled message; it may be delivered again", "error", err)
				return
			}
			if failures == 1 {
				s.undeleted.Add(1)
				defer s.undeleted.Add(-1)
			}
			s.log.Error("cannot delete a settled message; trying again", "error", err)
			if wait.SleepUnless(s.crew.ctx, wait.Reconnect.Delay(failures), l.lost); s.crew.ctx.Err() != nil {
				s.abandoned.Add(1)
				return
			}
		}
	})
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
