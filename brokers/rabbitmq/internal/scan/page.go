package scan

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/conn"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/wire"
)

const (
	pageConsumer = "mulligan-browse"
	// pageIdleWait is how long a page waits for a delivery before it asks whether any can come.
	pageIdleWait = 2 * time.Second
	// maxIdleWaits ends the wait on a queue that serves another consumer first.
	maxIdleWaits = 5
)

// page is a run of messages that a cursor has taken, on a channel of its own.
//
// The prefetch is the only flow control that AMQP has, and it moves only with
// acknowledgements, so each page needs a new consumer. Closing their channels
// in turn releases the messages in order, where a nack would send them to the
// back of a quorum queue.
type page struct {
	// number is the page's place in the order of reading.
	number  int
	opened  time.Time
	channel *amqp.Channel
	// cause waits for the channel to close.
	cause func() *amqp.Error
	// cancels is never read. It has a value once the broker has cancelled the consumer.
	cancels chan string
	// consuming stays set on the latest page: its consumer shows the scan to other readers.
	consuming bool
	// unacked is the set of delivery tags that have not been removed.
	unacked map[uint64]struct{}
	// kept has those of them that must be copied unless they are removed.
	kept map[uint64]*wire.Stored
}

func (c *cursor) openPage() (*page, error) {
	channel, err := c.conn.Channel()
	if err != nil {
		return nil, err
	}
	closes := channel.NotifyClose(make(chan *amqp.Error, 1))
	c.lastPage++
	p := &page{
		number: c.lastPage, opened: time.Now(), channel: channel, cause: sync.OnceValue(func() *amqp.Error { return <-closes }),
		unacked: map[uint64]struct{}{}, kept: map[uint64]*wire.Stored{}, cancels: channel.NotifyCancel(make(chan string, 1)),
	}
	// A commit is the only answer that AMQP gives to acknowledgements.
	return p, channel.Tx()
}

// get takes count messages, or as many as there are, with no consumer. Unlike a
// count, its "none" comes from the queue's leader.
func (p *page) get(queue string, count int, receive func(amqp.Delivery)) error {
	for len(p.unacked) < count {
		d, found, err := p.channel.Get(queue, false)
		if err != nil || !found {
			return err
		}
		p.unacked[d.DeliveryTag] = struct{}{}
		receive(d)
	}
	return nil
}

// consume takes count messages, or fewer if another reader gets them first. It
// calls started once its consumer is on the queue.
func (p *page) consume(queue string, count int, started func(), receive func(amqp.Delivery)) error {
	if err := p.channel.Qos(count, 0, false); err != nil {
		return err
	}
	incoming, err := p.channel.Consume(queue, pageConsumer, false, false, false, false, nil)
	if err != nil {
		return err
	}
	p.consuming = true
	started()
	idle := time.NewTimer(pageIdleWait)
	defer idle.Stop()
	for idleWaits := 0; len(p.unacked) < count; {
		select {
		case d, ok := <-incoming:
			if !ok && p.consuming {
				return p.explain(conn.ErrCancelled)
			} else if !ok {
				return nil
			}
			p.unacked[d.DeliveryTag] = struct{}{}
			receive(d)
		case <-idle.C:
			state, err := conn.PassiveDeclare(p.channel, queue)
			idleWaits++
			// A count without this consumer is not the leader's.
			if err == nil && (state.Messages == 0 && state.Consumers > 0 || idleWaits >= maxIdleWaits) {
				err = p.stop()
			}
			if err != nil {
				return p.explain(err)
			}
		}
		idle.Reset(pageIdleWait)
	}
	return nil
}

func (p *page) stop() error {
	if !p.consuming {
		return nil
	}
	p.consuming = false
	return p.channel.Cancel(pageConsumer, false)
}

// remove acknowledges those of tags that are still unacknowledged.
func (p *page) remove(tags []uint64) error {
	// Each acknowledgement would let the consumer take another message.
	if err := p.stop(); err != nil || p.lost() {
		return p.explain(err)
	}
	slices.Sort(tags)
	tags = slices.DeleteFunc(slices.Compact(tags), func(tag uint64) bool { _, unacked := p.unacked[tag]; return !unacked })
	// One frame covers all that is below the first tag that stays.
	run := 0
	for _, tag := range slices.Sorted(maps.Keys(p.unacked)) {
		if run == len(tags) || tags[run] != tag {
			break
		}
		run++
	}
	for i := max(run-1, 0); i < len(tags); i++ {
		if err := p.channel.Ack(tags[i], i < run); err != nil {
			return p.explain(err)
		}
	}
	if err := p.channel.TxCommit(); err != nil {
		return p.explain(err)
	}
	for _, tag := range tags {
		delete(p.unacked, tag)
		delete(p.kept, tag)
	}
	return nil
}

func (p *page) keptSize() (size int64) {
	for _, s := range p.kept {
		size += int64(s.Size)
	}
	return size
}

// lost reports whether the broker has taken the page's messages back. At a
// consumer_timeout 4.3 only cancels the consumer, and then ignores acknowledgements.
func (p *page) lost() bool { return p.channel.IsClosed() || len(p.cancels) > 0 }

// explain replaces err with the reason why the page is lost, if it is.
func (p *page) explain(err error) error {
	if len(p.cancels) > 0 {
		return errReaderCancelled
	}
	if !p.channel.IsClosed() {
		return err
	}
	switch cause := p.cause(); {
	case cause == nil:
		return cmp.Or[error](err, amqp.ErrClosed)
	case conn.IsConsumerTimeout(cause):
		return errConsumerTimeout
	default:
		return cause
	}
}

const timeoutCure = "run the command again for the rest, at a higher rate or with a limit"

var (
	errConsumerTimeout = errors.New("the broker took the letters back at its consumer_timeout, and none is lost: " + timeoutCure)
	errReaderCancelled = errors.New("the broker took the letters back at its consumer_timeout, or the queue was deleted or its node is down: " + timeoutCure)
)
