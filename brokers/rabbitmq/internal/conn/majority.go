package conn

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// ConfirmMajority asks an empty wait queue for a message. A count proves nothing,
// since a leader with no followers still gives one, but this answer has been
// through the queue's log. It may cost the connection.
//
// Only a wait queue will do. Requests pile up while there is no majority, and each
// may then take a message and give it back: past a delivery limit any other queue
// would give that message up, where this one sends it on early.
func (c *Conn) ConfirmMajority(waitQueue string) error {
	err := c.AbandonIfSlow(noMajority(waitQueue), func() error {
		return c.OnChannel(func(channel *amqp.Channel) error {
			_, _, err := channel.Get(waitQueue, false)
			return err
		})
	})
	if RefusedWith(err, amqp.InternalError) {
		c.Abandon(noMajority(waitQueue))
	}
	return c.Explain(err)
}

// MajorityCheck is one consumer's way to tell whether its node has a majority. After a failure it
// asks another wait queue, since one may be down by itself, and must not keep a consumer from its own.
type MajorityCheck struct {
	// Queue is the consumer's own.
	Queue string
	// WaitQueues are in the order of their delays, shortest first.
	WaitQueues []string

	failures atomic.Uint32
	// absent has the time at which each missing wait queue was looked for.
	absent sync.Map
}

// SearchInterval is how long a queue is taken to be still missing. It is
// long, because the broker logs each look for a missing queue.
const SearchInterval = 5 * time.Minute

// CheckMajority is [Conn.ConfirmMajority] on a wait queue that exists and is empty, at first
// the longest. It returns nil if there is none, or the user may not read it.
func (c *Conn) CheckMajority(check *MajorityCheck) error {
	queues := check.WaitQueues
	first := len(queues) - int(check.failures.Load())%len(queues)
	for _, queue := range slices.Backward(slices.Concat(queues[first:], queues[:first])) {
		if sought, missing := check.absent.Load(queue); missing && time.Since(sought.(time.Time)) < SearchInterval {
			continue
		}
		state, err := c.CountOrAbandon(queue, time.Now().Add(RecountWait))
		if IsNotFound(err) {
			check.absent.Store(queue, time.Now())
			continue
		}
		if err == nil && state.Messages > 0 {
			continue
		}
		if err == nil {
			err = c.ConfirmMajority(queue)
		}
		err = c.OnlyUnavailable(err)
		if err != nil {
			check.failures.Add(1)
		}
		return err
	}
	return nil
}

// CheckAvailable returns an error if the consumer would get nothing through
// this node now. It may cost the connection.
func (c *Conn) CheckAvailable(check *MajorityCheck) error {
	_, err := c.CountOrAbandon(check.Queue, time.Now().Add(RecountWait))
	if err := c.OnlyUnavailable(err); err != nil {
		return err
	}
	return c.CheckMajority(check)
}
