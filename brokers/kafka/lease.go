package kafka

import (
	"context"
	"errors"
	"time"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
	"github.com/mulligan/mulligan/internal/wait"
)

var (
	errLeaseExpired = errors.New("the coordinator has not answered for a whole lease, so the partitions may have another owner")
	// errRejoin ends an assignment for no fault.
	errRejoin = errors.New("the partitions must be assigned again")
)

// keepLease sends heartbeats until ctx ends, which is after the assignment's last commit.
// Each answer proves that the assignment still stands, and a whole lease without one ends it.
func (a *assignment) keepLease(ctx context.Context) {
	s := a.stream
	lease := s.route.Lease
	expiry := time.AfterFunc(lease, func() { a.lose(errLeaseExpired) })
	defer expiry.Stop()
	// A member hears of a rebalance by its heartbeat, and the group waits for it.
	interval := min(lease/4, time.Second)
	for pause := interval; wait.Sleep(ctx, conn.OnBeat(pause)); {
		sent := time.Now()
		try, cancel := context.WithTimeout(ctx, lease/2)
		err := s.member.Heartbeat(try, a.generation)
		cancel()

		pause = interval
		switch {
		case err == nil, errors.Is(err, sarama.ErrRebalanceInProgress):
			a.confirmedAt.Store(&sent)
			expiry.Reset(lease - time.Since(sent))
			if err != nil {
				a.cancel(errRejoin)
			}
		case conn.IsTransient(err):
			pause = min(interval, conn.RetryPause)
		case conn.IsAny(err, sarama.ErrUnknownMemberId, sarama.ErrIllegalGeneration):
			a.lose(errRejoin)
		default:
			a.lose(err)
		}
	}
}

// lose ends an assignment whose partitions may have another owner already.
func (a *assignment) lose(cause error) {
	a.cancel(cause)
	a.endWriting()
}

// leaseExpired does not wait for a timer, which in a process that was frozen has yet to fire.
func (a *assignment) leaseExpired() bool {
	return time.Since(*a.confirmedAt.Load()) >= a.stream.route.Lease
}
