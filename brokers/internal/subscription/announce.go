package subscription

import (
	"context"
	"encoding/json"
	"log/slog"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/attempt"
)

// receiptTimeout is short, since a canary's receipt keeps its worker.
const receiptTimeout = 5 * time.Second

// Hook is told of a failure once the broker has confirmed what follows from it.
type Hook = func(ctx context.Context, letter deadletter.Letter)

// announceRetry tells the log and, unless j was only deferred, any recovery that sent it, and the hooks.
func (s *Subscription) announceRetry(j *job) {
	j.tracker.LogRetry(s.log)
	if j.tracker.IsDeferred() {
		return
	}
	if j.tracker.Probe == deadletter.ProbeReported && j.tracker.Attempts <= 1 {
		s.sendReceipt(j.tracker.Record, false)
	}
	s.callHooks(j, s.cfg.OnRetry)
}

// logDeadLetter tells the log and the observer.
func (s *Subscription) logDeadLetter(j *job) {
	s.log.LogAttrs(context.Background(), slog.LevelWarn, "message dead-lettered", slog.String("id", j.tracker.ID), slog.Int("attempt", j.tracker.Attempts),
		slog.String("error", j.tracker.Error), slog.String("reason", string(j.tracker.Reason)), slog.String("queue", s.cfg.Route.DeadLetterQueue))
	if s.observation != nil {
		s.observation.DeadLettered(&j.tracker.Record)
	}
}

// announceDeadLetter tells any redrive that sent the message, and the hooks.
func (s *Subscription) announceDeadLetter(j *job) {
	if j.tracker.Probe != "" {
		s.sendReceipt(j.tracker.Record, false)
	}
	s.callHooks(j, s.cfg.OnDeadLetter)
}

// sendReceipt tells a redrive what became of one of its messages. It tries
// once: without its receipt a redrive stops, which is the safe way to fail.
func (s *Subscription) sendReceipt(record deadletter.Record, handled bool) {
	payload, _ := json.Marshal(record.Receipt(handled)) // it has nothing that can fail
	ctx, cancel := context.WithTimeout(s.graceCtx, receiptTimeout)
	defer cancel()
	queue, parcel := s.cfg.Route.ReceiptQueue, driver.Parcel{Message: deadletter.Message{Payload: payload}}
	if err := s.cfg.Broker.Send(ctx, driver.Address{Queue: queue}, []driver.Parcel{parcel})[0]; err != nil {
		s.log.Error("cannot write a receipt for a redrive", "id", record.ID, "queue", queue, "error", err)
	}
}

func (s *Subscription) callHooks(j *job, hooks []Hook) {
	if len(hooks) == 0 {
		return
	}
	letter := deadletter.Letter{Record: j.tracker.Record, Message: j.Original()}
	for _, hook := range hooks {
		if err := s.callHook(hook, letter); err != nil {
			s.log.Error("a hook failed", "id", letter.ID, "error", err)
		}
	}
}

func (s *Subscription) callHook(hook Hook, letter deadletter.Letter) (err error) {
	defer attempt.Recover(&err)
	hook(s.graceCtx, letter)
	return nil
}
