// Package scan reads a queue's letters without taking them, removes those that it is
// told to, and measures and locks queues. SQS has no way to read but to receive, so a
// scan hides what it has read until it ends. It creates nothing, sends nothing, and
// does not look into a failure record.
package scan

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/sqs/internal/conn"
	"github.com/mulligan/mulligan/brokers/sqs/internal/topology"
	"github.com/mulligan/mulligan/deadletter"
)

// Limits bound a scan. They are fixed, except in tests.
type Limits struct {
	// Hidden is the most messages that a scan hides at once, and ReadAhead the most
	// bytes that it keeps for a reader who has not asked for them.
	Hidden, ReadAhead int
	// Visibility is the least time for which a message is hidden, and so how long a
	// killed reader keeps a few from others.
	Visibility time.Duration
	// SnapshotTime is how long a snapshot may go on finding letters.
	SnapshotTime time.Duration
	// CountLag is the most by which SQS's counts are out of date.
	CountLag time.Duration
	// CountWait is how long a scan waits for counts that disagree with its polls.
	// It is shorter than the wait of the next in line for the lock.
	CountWait time.Duration
	// lateWait is how long a scan that lacks letters reads on through late arrivals.
	lateWait time.Duration
	// endWait is how long the polls must bring nothing when no letter seems to be
	// missing, unless the counts prove the end.
	endWait time.Duration
}

// DefaultLimits returns the limits for a queue of dead letters.
func DefaultLimits() Limits {
	return Limits{
		Hidden: driver.ScanLimit, ReadAhead: 16 << 20, Visibility: 20 * time.Second, SnapshotTime: 10 * time.Second,
		CountLag: time.Minute, CountWait: 20 * time.Second, lateWait: 5 * time.Second, endWait: confirmTime,
	}
}

// forCrashLog hides briefly, because the readers of a suspect queue are the processes
// that die, and waits little, because each has a message waiting. The visibility is
// shorter than confirmTime, so that a scan outlasts what a dead reader has hidden.
func (l Limits) forCrashLog() Limits {
	l.Visibility, l.CountWait, l.lateWait, l.endWait = 2*time.Second, confirmTime, confirmTime, 0
	return l
}

// Scanner does an operator's reading on one broker.
type Scanner struct {
	// noteTags has the noteTags of each route's base.
	noteTags  sync.Map
	connector *conn.Connector
	names     *topology.Names
	limits    Limits
	log       *slog.Logger

	zeros falseZeros
	// unlockable has the queues whose missing lock has been logged.
	unlockable conn.Cache[struct{}]
}

// New does no I/O.
func New(connector *conn.Connector, names *topology.Names, limits Limits, log *slog.Logger) *Scanner {
	return &Scanner{connector: connector, names: names, limits: limits, log: log}
}

// require returns a queue that must exist, and the clients for its region.
func (s *Scanner) require(ctx context.Context, name string) (*conn.API, topology.Queue, error) {
	api, err := s.connector.Connect(ctx)
	if err != nil {
		return nil, topology.Queue{}, err
	}
	q, err := topology.RequireQueue(ctx, api, name)
	return api.For(name), q, err
}

// Open begins a scan, as [driver.Operator.Browse] does.
func (s *Scanner) Open(ctx context.Context, name string, access deadletter.Access) (driver.Cursor, error) {
	api, q, err := s.require(ctx, name)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(checkNoRedrivePolicy(q), s.checkNoAttemptsSpent(ctx, api, q)); err != nil {
		return nil, err
	}
	if access == deadletter.Removing {
		if err := checkMayDelete(ctx, api, q); err != nil {
			return nil, err
		}
	}
	// SQS moves nothing to a suspect queue, so it has no source and needs no snapshot.
	if slices.ContainsFunc(s.names.Routes(), func(r driver.Route) bool { return r.SuspectQueue == name }) {
		return s.newCursor(api, q, sourceQueue{}, s.limits.forCrashLog()), nil
	}
	source, err := findSource(ctx, api, s.names, q)
	if err != nil {
		return nil, err
	}
	c := s.newCursor(api, q, source, s.limits)
	if access == deadletter.ReadOnly {
		return c, nil
	}
	if q.Depth() > s.limits.Hidden {
		c.snapshot = &snapshot{}
		return c, nil
	}
	c.snapshot = newSnapshot(s.newCursor(api, q, source, s.limits))
	if err := c.snapshot.begin(ctx); err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), conn.CallTimeout)
		defer cancel()
		return nil, errors.Join(err, c.Close(ctx))
	}
	c.size, c.checkedAt = c.snapshot.size, time.Time{}
	return c, nil
}

// checkNoRedrivePolicy refuses the whole queue, since a letter's receive count
// cannot be known without raising it.
func checkNoRedrivePolicy(q topology.Queue) error {
	if q.MaxReceives == 0 {
		return nil
	}
	return fmt.Errorf("queue %q has a redrive policy of its own and every scan counts as a receive, "+
		"so a scan could make SQS move its messages away: remove that policy first", q.Name)
}

// checkNoAttemptsSpent refuses a queue whose consumer counts attempts by receives.
func (s *Scanner) checkNoAttemptsSpent(ctx context.Context, api *conn.API, q topology.Queue) error {
	for _, route := range s.names.Routes() {
		if !s.names.RetriesInPlace(route) {
			continue
		}
		same, err := api.SameQueue(ctx, q.Name, route.Queue)
		if err != nil {
			return err
		}
		if same {
			return fmt.Errorf("consumer %[2]s reads queue %[1]q and counts every receive as an attempt, so a scan would use up its messages' attempts: "+
				"look at the dead letters of %[2]s instead, or take %[2]s out of the config if it no longer runs", q.Name, route.Consumer)
		}
	}
	return nil
}

// checkMayDelete deletes by a handle that stands for no message, to learn whether
// deleting is allowed before any letter has been sent.
func checkMayDelete(ctx context.Context, api *conn.API, q topology.Queue) error {
	err := api.DeleteBatch(ctx, q.URL, []string{"mulligan-check"})[0]
	if conn.IsDenied(err) {
		return fmt.Errorf("cannot remove messages from queue %q: %w", q.Name, err)
	}
	return nil
}
