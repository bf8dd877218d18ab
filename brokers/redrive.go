package brokers

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/brokerurl"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/attempt"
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

// destination is where a redrive sends one letter.
type destination struct {
	address driver.Address
	// mulligan is set when the address is a Mulligan consumer's redrive queue.
	mulligan bool
}

func (q *DeadLetterQueue) destinationOf(letter *deadletter.Letter) (destination, error) {
	var dest destination
	beside := func(service, name string) string { return q.broker.naming.beside(q.name, service, name) }
	switch origin := letter.Origin; {
	case q.owner != nil && (q.to == "" || q.to == q.owner.route.RedriveQueue):
		dest = destination{driver.Address{Queue: q.owner.route.RedriveQueue}, true}
	case q.to != "":
		dest.address.Queue = q.to
	case letter.ReturnTo != "":
		dest = destination{driver.Address{Queue: beside(awsname.SQS, letter.ReturnTo)}, letter.Consumer != "" && (letter.Format == "" || letter.Format == deadletter.FormatBroker)}
	case letter.Topic != "":
		dest.address.Topic = beside(brokerurl.Scheme(q.broker.address), letter.Topic)
	case origin.Exchange != "":
		dest.address.Exchange, dest.address.RoutingKey = origin.Exchange, origin.RoutingKey
	case origin.RoutingKey != "":
		dest.address.Queue = beside(awsname.SQS, origin.RoutingKey) // the default exchange routes by a queue's name
	default:
		return dest, fmt.Errorf("%w: it does not say where it came from: name a destination", deadletter.ErrUndeliverable)
	}
	if dest.address.Queue == q.name || dest.address.Topic == q.name {
		return dest, errOwnDestination
	}
	return dest, nil
}

// Destination implements [deadletter.Courier].
func (q *DeadLetterQueue) Destination(letter *deadletter.Letter) (deadletter.Destination, error) {
	dest, err := q.destinationOf(letter)
	switch to := dest.address; {
	case err != nil:
		return deadletter.Destination{}, err
	case dest.mulligan && q.owner != nil:
		return deadletter.Destination{Name: "consumer " + q.owner.route.Consumer, Chosen: q.to != ""}, nil
	case dest.mulligan:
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
	batches := map[driver.Address][]outgoing{}
	for i := range letters {
		dest, err := q.destinationOf(&letters[i])
		if err == nil {
			err = q.checkIsElsewhere(ctx, dest.address)
		}
		results[i] = err
		if err == nil {
			places[dest.address] = append(places[dest.address], i)
			batches[dest.address] = append(batches[dest.address], q.pack(letters[i], dest))
		}
	}
	for address, batch := range batches {
		for i, err := range q.sendFitting(ctx, address, batch) {
			if errors.Is(err, driver.ErrTooLarge) {
				err = fmt.Errorf("%w: %w", deadletter.ErrUndeliverable, err)
			}
			results[places[address][i]] = err
		}
	}
	return results
}

// checkIsElsewhere refuses a destination that is q under another spelling.
func (q *DeadLetterQueue) checkIsElsewhere(ctx context.Context, to driver.Address) error {
	if to.Queue == "" && q.broker.Shares(to) {
		return nil
	}
	same, err := q.broker.sameName(ctx, cmp.Or(to.Queue, to.Topic), q.name)
	if same {
		return errOwnDestination
	}
	return err
}

// outgoing is a message and the failure record, if any, that is to go with it.
type outgoing struct {
	driver.Parcel
	record *deadletter.Record
}

// pack sends a record only where a Mulligan consumer may read it. Another
// tool would carry it along, and it would mask that tool's next failure.
func (q *DeadLetterQueue) pack(letter deadletter.Letter, dest destination) outgoing {
	packed := outgoing{Parcel: driver.Parcel{Message: letter.Message}}
	if !dest.mulligan && cmp.Or(dest.address.Queue, dest.address.Topic) == letter.Topic {
		// Its producer may hash keys otherwise than this process does.
		packed.Partition = letter.Origin.Partition
	}
	if !dest.mulligan && letter.Format != "" {
		return packed
	}
	letter.Format = ""
	if dest.mulligan && q.owner != nil {
		// The letter may have been imported from a consumer with other names.
		letter.Topic, letter.Consumer = q.owner.route.Topic, q.owner.route.Consumer
	}
	packed.record = &letter.Record
	return packed
}

// sendFitting sends each message with as much of its failure record as the broker takes, and at last with none.
func (q *DeadLetterQueue) sendFitting(ctx context.Context, to driver.Address, batch []outgoing) []error {
	results := make([]error, len(batch))
	pending := make([]int, len(batch))
	for i := range batch {
		pending[i] = i
		if record := batch[i].record; record != nil {
			batch[i].Record = record.Encode(deadletter.MaxRecordSize)
		}
	}
	for shortened := false; len(pending) > 0; shortened = true {
		parcels := make([]driver.Parcel, len(pending))
		for i, place := range pending {
			parcels[i] = batch[place].Parcel
		}
		var tooLarge []int
		for i, err := range q.client.send(ctx, q.broker, to, parcels) {
			place := pending[i]
			results[place] = err
			switch msg := &batch[place]; {
			case err == nil && shortened:
				q.client.logger.Warn("a letter has no room for its whole record, and went with less or none", "id", msg.record.ID)
			case errors.Is(err, driver.ErrTooLarge) && msg.Record != nil:
				msg.Record = attempt.ShorterRecord(msg.record, msg.Record)
				tooLarge = append(tooLarge, place)
			}
		}
		pending = tooLarge
	}
	return results
}
