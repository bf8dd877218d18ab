package rabbitmq

import (
	"errors"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// An overrun is a handler call that outlasts consumer_timeout. To the subscriber
// it is a lost connection, which spends no attempt, so the driver counts them.

var errOverran = errors.New("the broker took the message back at its consumer_timeout every time: set the consumer's timeout below that, or raise it")

func (d *delivery) alwaysOverruns() bool {
	return d.overruns >= d.session.stream.route.Policy.MaxAttempts
}

// noteOverruns is told why the session has ended. It counts a consumer_timeout
// against the deliveries whose handlers had been running for most of it. The
// others were only waiting behind them.
func (s *session) noteOverruns(cause error) {
	unsettled := s.ledger.unsettled()
	var held time.Duration
	for _, d := range unsettled {
		held = max(held, time.Since(d.arrived))
	}
	if !s.timedOut(cause, held) {
		return
	}
	for _, d := range unsettled {
		if started := time.Duration(d.started.Load()); started > 0 && time.Since(d.arrived)-started > held*9/10 {
			s.stream.overruns.add(d)
		}
	}
}

// timedOut goes by how long the oldest delivery was held where it must: from 4.3
// on the broker cancels the consumer and gives no reason, as when a queue is deleted.
func (s *session) timedOut(cause error, held time.Duration) bool {
	// By default this is just under a minute, the least timeout that RabbitMQ supports.
	shortest := s.stream.broker.patience * 2 / 5
	return isConsumerTimeout(cause) || errors.Is(cause, errCancelled) && held >= shortest
}

func isConsumerTimeout(err error) bool {
	return refusedWith(err, amqp.PreconditionFailed) && strings.Contains(err.Error(), "timed out")
}
