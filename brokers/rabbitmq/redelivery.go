package rabbitmq

import (
	"context"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/brokers/driver"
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

func (d *delivery) needsRenewal() bool {
	count, _ := deliveryCount(&d.raw)
	return d.raw.Redelivered && count >= renewAt && !d.alwaysOverruns()
}

// renew sends d to the back of its queue with no deliveries counted. Every stop
// and every lost connection counts against all that was prefetched, and the
// queue's limit would in the end take healthy messages.
func (d *delivery) renew(ctx context.Context) error {
	stream, msg := d.session.stream, d.copyWith(recordOf(&d.raw))
	msg.Expiration, msg.Headers[copyHeader] = d.raw.Expiration, uncopyable(&d.raw)
	for name, value := range d.raw.Headers {
		if isDeath(name) {
			msg.Headers[name] = value
		}
	}
	return d.replace(ctx, func(ctx context.Context) error {
		return stream.write(ctx, queueAddress(stream.route.Queue), msg, countHeadroom)
	})
}
