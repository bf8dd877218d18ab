package subscription

import (
	"context"
	"errors"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/failing"
	"github.com/mulligan/mulligan/internal/wait"
)

// OpenUntilDone calls open until it gives a stream, and returns nil if the subscription stops first.
func (s *Subscription) OpenUntilDone(open func() (driver.Stream, error)) (stream driver.Stream) {
	s.repeatUntilDone("subscribe", nil, func() (err error) {
		stream, err = open()
		return err
	})
	s.lastBusy.Store(time.Now().UnixNano())
	return stream
}

// repeatUntilDone calls try until it works, and meanwhile shows its error in the log and
// the health check. It returns false if the subscription stops or abort is closed first.
func (s *Subscription) repeatUntilDone(doing string, abort <-chan struct{}, try func() error, attrs ...any) bool {
	op := &failing.Op{Doing: doing}
	defer s.failing.Clear(op)
	for failures := 1; ; failures++ {
		err := s.failing.Try(op, try, func() { s.cfg.LogBlocked(s.log, doing) })
		if err == nil {
			return true
		}
		if s.running.Err() == nil || !errors.Is(err, context.Canceled) {
			s.failing.Set(op, err)
			s.log.Error("cannot "+doing+"; the message stays on the broker", append(attrs, "error", err)...)
		}
		if !s.sleep(wait.Reconnect.Delay(failures), abort) {
			return false
		}
	}
}
