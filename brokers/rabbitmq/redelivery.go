package rabbitmq

import (
	"context"
	"errors"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/attempt"
)

// renewAt is the delivery count at which a message is replaced by a fresh copy:
// half of the limit that a quorum queue has by default.
const renewAt = 10

// deliveryCount is how often d has come back against its queue's limit. A
// classic queue does not count.
func deliveryCount(d *amqp.Delivery) (count int64, counted bool) {
	count, counted = d.Headers["x-delivery-count"].(int64)
	_, acquired := d.Headers["x-acquired-count"]
	return count, counted || acquired
}

// redeliveries counts clean stops and lost connections as well as crashes.
//
// A renewal clears the count but not the subscriber's notes, which go by the
// content. So it costs a killer's conviction two more crashes at most.
func redeliveries(d *amqp.Delivery) int {
	if !d.Redelivered {
		return 0
	}
	// From 4.3 on, a return that the broker does not hold against the limit is not counted.
	if count, _ := deliveryCount(d); count > 0 {
		return int(count)
	}
	return driver.Uncounted
}

// errand returns what must be done with a delivery instead of handling it, or nil.
func (d *delivery) errand() func(context.Context) error {
	if !d.raw.Redelivered {
		return nil
	}
	stream := d.session.stream
	if stream.overruns.of(d) >= stream.route.Policy.MaxAttempts {
		return d.abandon
	}
	if count, _ := deliveryCount(&d.raw); count >= renewAt {
		return d.renew
	}
	return nil
}

// renew sends d to the back of its queue with no deliveries counted. Every stop
// and every lost connection counts against all that was prefetched, and the
// queue's limit would in the end take healthy messages.
func (d *delivery) renew(ctx context.Context) error {
	stream, msg := d.session.stream, d.copyWith(recordOf(&d.raw))
	msg.Expiration = d.raw.Expiration
	for name, value := range d.raw.Headers {
		if isDeath(name) {
			msg.Headers[name] = value
		}
	}
	return d.replace(ctx, func(ctx context.Context) error {
		return stream.write(ctx, queueAddress(stream.route.Queue), msg, countHeadroom)
	})
}

var errOverran = errors.New("the broker took the message back at its consumer_timeout every time: set the consumer's timeout below that, or raise it")

// abandon dead-letters a message that outlasts consumer_timeout every time. To
// the subscriber each time is a lost connection, which spends no attempt.
func (d *delivery) abandon(ctx context.Context) error {
	stream := d.session.stream
	route := stream.route
	account := attempt.New(route.Topic, route.Consumer)
	if record := recordOf(&d.raw); record != nil {
		account = attempt.Open(record, route.Topic, route.Consumer)
	}
	if account.ID == "" {
		account.Identify(d.Origin())
	}
	account.ReturnTo = route.Inlet
	account.Condemn(account.Attempts+stream.overruns.of(d), errOverran, deadletter.ReasonBroker)
	err := d.DeadLetter(ctx, account.Encode(deadletter.MaxRecordSize))
	if errors.Is(err, driver.ErrTooLarge) {
		err = d.DeadLetter(ctx, nil)
	}
	if err == nil {
		stream.overruns.forget(d)
		stream.broker.log.Warn("message dead-lettered", "consumer", route.Consumer, "id", account.ID,
			"error", account.Error, "reason", account.Reason, "queue", route.DeadLetterQueue)
	}
	return err
}

func isConsumerTimeout(err error) bool {
	return refusedWith(err, amqp.PreconditionFailed) && strings.Contains(err.Error(), "timed out")
}

// noteOverruns counts a consumer_timeout against the deliveries whose handlers
// had been running for most of it. The others were only waiting behind them.
func (s *stream) noteOverruns(unsettled []*delivery) {
	var timeout time.Duration
	for _, d := range unsettled {
		timeout = max(timeout, time.Since(d.arrived))
	}
	for _, d := range unsettled {
		if started := time.Duration(d.started.Load()); started > 0 && time.Since(d.arrived)-started > timeout*9/10 {
			s.overruns.add(d)
		}
	}
}
