package sqs

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/mulligan/mulligan/brokers/sqs/internal/conn"
	"github.com/mulligan/mulligan/internal/awsname"
	"github.com/mulligan/mulligan/internal/wait"
)

var errLost = errors.New("the message's lease has run out")

// lease keeps one received message invisible until it is settled.
type lease struct {
	stream     *stream
	receivedAt time.Time
	// id and handle are guarded by the stream's duplicateFilter, which sets the one and may replace the other.
	id     string
	handle conn.Handle

	// changing is locked for each change of visibility: an extension that overtook a
	// retry's delay would replace it.
	changing    chan struct{}
	lost, ended chan struct{}
	lose, end   func()
}

func (s *stream) newLease(handle string, receivedAt time.Time) *lease {
	l := &lease{
		stream: s, handle: conn.Handle{Value: handle}, receivedAt: receivedAt,
		changing: make(chan struct{}, 1), lost: make(chan struct{}), ended: make(chan struct{}),
	}
	l.lose = sync.OnceFunc(func() { close(l.lost) })
	l.end = sync.OnceFunc(func() { close(l.ended) })
	s.leases.Add(1)
	s.group.Go(func() {
		defer s.leases.Add(-1)
		l.renew()
	})
	return l
}

// renew extends the lease after each third of it, which leaves time to try again.
func (l *lease) renew() {
	s, length := l.stream, l.stream.route.Lease
	defer s.duplicates.forget(l)
	margin := conn.LeaseMargin(length)
	deadline := l.receivedAt.Add(length - margin)
	pause, failures := time.Until(l.receivedAt.Add(length/3)), 0
	for wait.SleepUnless(s.group.Context(), min(pause, time.Until(deadline)), l.ended) {
		until := l.capped(time.Now().Add(length))
		ctx, cancel := context.WithDeadline(s.group.Context(), deadline)
		err := l.hide(ctx, until, func() {})
		cancel()
		switch {
		case wait.IsClosed(l.ended):
			return
		case err == nil:
			deadline, pause, failures = until.Add(-margin), length/3, 0
		case wait.IsClosed(l.lost) || !time.Now().Before(deadline):
			l.lose()
			s.log.Warn("cannot extend a message's lease; it may be delivered again", "error", err)
			return
		default:
			failures++
			pause = conn.QuickRetry.Delay(failures)
		}
	}
}

// capped brings t forward to the last moment at which the message can be hidden.
func (l *lease) capped(t time.Time) time.Time {
	if limit := l.receivedAt.Add(conn.MaxHidden); t.After(limit) {
		return limit
	}
	return t
}

// hide makes the message visible at until, and calls hidden before any other change.
func (l *lease) hide(ctx context.Context, until time.Time, hidden func()) error {
	select {
	case l.changing <- struct{}{}:
		defer func() { <-l.changing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if wait.IsClosed(l.lost) || wait.IsClosed(l.ended) {
		return errLost
	}
	err := l.stream.changes.Do(ctx, conn.VisibilityChange{Handle: l.stream.duplicates.handleOf(l), Until: until})
	if err == nil {
		hidden()
		return nil
	}
	if conn.IsStale(err) {
		l.lose()
	}
	return fmt.Errorf("change visibility in queue %q: %w", l.stream.route.Queue, err)
}

// postpone gives the message up until due.
func (l *lease) postpone(ctx context.Context, due time.Time) error {
	until := l.capped(due)
	if until.Before(due) {
		l.stream.log.Warn("SQS hides a message for 12 hours at most, so this retry will come early", "retry_at", due)
	}
	return l.hide(ctx, until, l.end)
}

// release makes the message visible, once this stream's own polls can no longer
// take it and spend another of its receives.
func (l *lease) release() {
	if wait.IsClosed(l.lost) {
		l.end()
		return
	}
	s := l.stream
	s.group.Go(func() {
		defer l.end()
		s.awaitPolls()
		err := l.postpone(s.group.Context(), time.Now())
		if err != nil {
			s.log.Warn("cannot release a message; it comes back when its lease ends", "error", err)
		}
	})
}

// remove deletes the message, and tries for as long as the lease can be kept. tried is closed after the first try.
func (l *lease) remove() (tried <-chan struct{}) {
	s, firstTry := l.stream, make(chan struct{})
	endFirstTry := sync.OnceFunc(func() { close(firstTry) })
	s.duplicates.settle(l)
	s.group.Go(func() {
		defer l.end()
		defer endFirstTry()
		for failures := 1; !wait.IsClosed(l.lost); failures++ {
			err := s.deletes.Do(s.group.Context(), s.duplicates.handleOf(l))
			endFirstTry()
			if err == nil {
				return
			}
			if conn.IsStale(err) || conn.IsNoQueue(err) {
				s.log.Warn("cannot delete a settled message; it may be delivered again", "error", err)
				return
			}
			if failures == 1 {
				s.undeleted.Add(1)
				defer s.undeleted.Add(-1)
			}
			s.log.Error("cannot delete a settled message; trying again", "error", err)
			wait.SleepUnless(s.group.Context(), wait.Reconnect.Delay(failures), l.lost)
			if s.group.Context().Err() != nil {
				s.abandoned.Add(1)
				return
			}
		}
	})
	return firstTry
}

// leasedSince returns when the lease began on a message from a poll made at
// asked. A reply may be delayed for longer than a lease, while another process
// handles the message and those behind it. On a standard queue that makes a
// duplicate, but on a FIFO queue it would break the order, so there a slow poll
// must prove its lease by extending it.
func (s *stream) leasedSince(handle string, asked time.Time, wait time.Duration) (since time.Time, leased bool) {
	now, length := time.Now(), s.route.Lease
	if wait > conn.IdleWait && length > longPollVisibility {
		return s.takeLease(handle)
	}
	if !awsname.IsFIFO(s.route.Queue) {
		return now, true
	}
	if now.Sub(asked) < length/3 {
		return asked, true
	}
	ctx, cancel := context.WithTimeout(s.group.Context(), length-conn.LeaseMargin(length))
	defer cancel()
	err := s.changes.Do(ctx, conn.VisibilityChange{Handle: handle, Until: now.Add(length)})
	switch {
	case err == nil:
		return now, true
	case time.Since(asked) < length-conn.LeaseMargin(length):
		return asked, true
	default:
		s.log.Warn("a message arrived too late to be sure of its lease; it is left to be delivered again", "error", err)
		return time.Time{}, false
	}
}

// takeLease turns a long poll's short visibility into a whole lease.
func (s *stream) takeLease(handle string) (since time.Time, leased bool) {
	ctx, cancel := context.WithTimeout(s.group.Context(), longPollVisibility-conn.LeaseMargin(longPollVisibility))
	defer cancel()
	for failures := 1; ; failures++ {
		now := time.Now()
		err := s.changes.Do(ctx, conn.VisibilityChange{Handle: handle, Until: now.Add(s.route.Lease)})
		if err == nil {
			return now, true
		}
		giveUp := conn.IsStale(err) || conn.IsDenied(err)
		if !giveUp {
			giveUp = !wait.Sleep(ctx, conn.QuickRetry.Delay(failures))
		}
		if giveUp {
			s.mu.Lock()
			s.leaseRefusedAt = now
			s.mu.Unlock()
			s.log.Warn("cannot extend a new message's lease; it is left to be delivered again", "error", err)
			return time.Time{}, false
		}
	}
}
