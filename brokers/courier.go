package brokers

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/brokerurl"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/awsname"
)

// To returns a view of q whose redrives go to the given queue, or Kafka topic.
// On AWS it may be an ARN or a URL.
func (q *DeadLetterQueue) To(queue string) *DeadLetterQueue {
	view := *q
	view.to = q.broker.naming.canonical(queue)
	return &view
}

var errOwnDestination = fmt.Errorf("%w: its destination is this dead-letter queue: name another", deadletter.ErrUndeliverable)

// itinerary is the way back for one letter.
type itinerary struct {
	address driver.Address
	// mulligan is set when the address is a Mulligan consumer's inlet.
	mulligan bool
}

func (q *DeadLetterQueue) itinerary(letter *deadletter.Letter) (itinerary, error) {
	var way itinerary
	beside := func(service, name string) string { return q.broker.naming.beside(q.name, service, name) }
	switch origin := letter.Origin; {
	case q.owner != nil && (q.to == "" || q.to == q.owner.route.RedriveQueue):
		way = itinerary{driver.Address{Queue: q.owner.route.RedriveQueue}, true}
	case q.to != "":
		way.address.Queue = q.to
	case letter.ReturnTo != "":
		way = itinerary{driver.Address{Queue: beside(awsname.SQS, letter.ReturnTo)}, letter.Consumer != "" && (letter.Format == "" || letter.Format == deadletter.FormatBroker)}
	case letter.Topic != "":
		way.address.Topic = beside(brokerurl.Scheme(q.broker.address), letter.Topic)
	case origin.Exchange != "":
		way.address.Exchange, way.address.RoutingKey = origin.Exchange, origin.RoutingKey
	case origin.RoutingKey != "":
		way.address.Queue = beside(awsname.SQS, origin.RoutingKey) // the default exchange routes by a queue's name
	default:
		return way, fmt.Errorf("%w: it does not say where it came from: name a destination", deadletter.ErrUndeliverable)
	}
	if way.address.Queue == q.name || way.address.Topic == q.name {
		return way, errOwnDestination
	}
	return way, nil
}

// Destination implements [deadletter.Courier].
func (q *DeadLetterQueue) Destination(letter *deadletter.Letter) (deadletter.Destination, error) {
	way, err := q.itinerary(letter)
	switch to := way.address; {
	case err != nil:
		return deadletter.Destination{}, err
	case way.mulligan && q.owner != nil:
		return deadletter.Destination{Name: "consumer " + q.owner.route.Consumer, Chosen: q.to != ""}, nil
	case way.mulligan:
		return deadletter.Destination{Name: fmt.Sprintf("consumer %s of %q", letter.Consumer, letter.Topic)}, nil
	case to.Exchange != "":
		return deadletter.Destination{Name: fmt.Sprintf("exchange %q with routing key %q", to.Exchange, to.RoutingKey), Shared: true}, nil
	case to.Topic != "":
		return deadletter.Destination{Name: fmt.Sprintf("topic %q", to.Topic), Shared: q.broker.Shares(to)}, nil
	default:
		return deadletter.Destination{Name: fmt.Sprintf("%q", to.Queue), Shared: q.broker.Shares(to), Chosen: q.to != ""}, nil
	}
}

// Send implements [deadletter.Courier].
func (q *DeadLetterQueue) Send(ctx context.Context, letters []deadletter.Letter) []error {
	results := make([]error, len(letters))
	places := map[driver.Address][]int{}
	shipments := map[driver.Address][]shipment{}
	for i := range letters {
		way, err := q.itinerary(&letters[i])
		if err == nil {
			err = q.checkLeaves(ctx, way.address)
		}
		if results[i] = err; err == nil {
			places[way.address] = append(places[way.address], i)
			shipments[way.address] = append(shipments[way.address], q.pack(letters[i], way))
		}
	}
	for address, batch := range shipments {
		for i, err := range q.ship(ctx, address, batch) {
			if errors.Is(err, driver.ErrTooLarge) {
				err = fmt.Errorf("%w: %w", deadletter.ErrUndeliverable, err)
			}
			results[places[address][i]] = err
		}
	}
	return results
}

// checkLeaves refuses a destination that is q under another spelling.
func (q *DeadLetterQueue) checkLeaves(ctx context.Context, to driver.Address) error {
	if to.Queue == "" && q.broker.Shares(to) {
		return nil
	}
	same, err := q.broker.sameQueue(ctx, cmp.Or(to.Queue, to.Topic), q.name)
	if same {
		return errOwnDestination
	}
	return err
}

// pack sends a record only where a Mulligan consumer may read it. Another
// tool would carry it along, and it would mask that tool's next failure.
func (q *DeadLetterQueue) pack(letter deadletter.Letter, way itinerary) shipment {
	packed := shipment{Message: letter.Message}
	if !way.mulligan && cmp.Or(way.address.Queue, way.address.Topic) == letter.Topic {
		// Its producer may hash keys otherwise than this process does.
		packed.partition = letter.Origin.Partition
	}
	if !way.mulligan && letter.Format != "" {
		return packed
	}
	letter.Format = ""
	if way.mulligan && q.owner != nil {
		// The letter may have been imported from a consumer with other names.
		letter.Topic, letter.Consumer = q.owner.route.Topic, q.owner.route.Consumer
	}
	packed.record = &letter.Record
	return packed
}
