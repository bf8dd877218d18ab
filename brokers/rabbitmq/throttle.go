package rabbitmq

import (
	"crypto/rand"
	"time"

	"github.com/mulligan/mulligan/internal/wait"
)

// review keeps prefetched deliveries from waiting until consumer_timeout, when
// the broker would close the channel under the running handlers. It gives them
// back, and prefetches little until the subscriber has shown that it is fast.
func (s *session) review() error {
	switch taken, waited := s.inbox.review(); {
	case s.overheld():
		return s.giveBack(s.recall)
	case waited > s.stream.broker.patience, len(s.shed) > 0 && time.Since(s.shed[0].arrived) > s.stream.broker.patience:
		return s.giveBack(s.inbox.empty)
	case taken >= s.gauge.usual:
		s.gauge.ceiling = 0
	}
	return nil
}

// giveBack cancels the consumer, and requeues the deliveries that collect then returns.
func (s *session) giveBack(collect func() []*delivery) error {
	if err := s.cancel(); err != nil {
		return err
	}
	s.gauge.set(min(s.gauge.prefetch, s.stream.route.Concurrency))
	s.gauge.ceiling = s.stream.route.Concurrency
	return s.requeue(collect())
}

func (s *session) requeue(deliveries []*delivery) error {
	deliveries, s.shed = append(deliveries, s.shed...), nil
	for _, d := range deliveries {
		d.end(errRecalled)
	}
	return s.ledger.requeue(deliveries)
}

func (s *session) consume() (err error) {
	if err := s.requeue(nil); err != nil {
		return err
	}
	s.ledger.expect(s.gauge.prefetch)
	if err := s.channel.Qos(s.gauge.prefetch, 0, false); err != nil {
		return err
	}
	s.tag = "mulligan-" + rand.Text()
	s.incoming, err = s.channel.Consume(s.stream.route.Queue, s.tag, false, false, false, false, nil)
	return err
}

// cancel stops the consumer. All that the broker has set aside for it still
// arrives, however large, and amqp091 would keep that in memory meanwhile.
func (s *session) cancel() error {
	if s.incoming == nil {
		return nil
	}
	cancelled := make(chan error, 1)
	go func() { cancelled <- s.channel.Cancel(s.tag, false) }()
	room := prefetchBytes
	for raw := range s.incoming {
		if room -= sizeOf(&raw); room >= 0 {
			s.accept(raw)
			continue
		}
		d := newDelivery(s, raw)
		d.raw.Body = nil
		d.state.Store(recalled)
		s.ledger.hold(d)
		s.shed = append(s.shed, d)
	}
	s.incoming = nil
	wait.Signal(s.inbox.filled) // a receiver that is waiting must say again that it is starved
	return <-cancelled
}
