// Package scan reads dead-letter topics, outside any group, and removes, counts and
// locks their letters. It also measures a backlog, and reads receipts. It knows no
// running consumer.
//
// Kafka cannot delete one record. A letter is removed by a removal, a record in a
// compacted companion topic that names its offset, and is trimmed later.
package scan

import (
	"context"
	"slices"
	"sync"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
	"github.com/mulligan/mulligan/brokers/kafka/internal/produce"
	"github.com/mulligan/mulligan/brokers/kafka/internal/topology"
	"github.com/mulligan/mulligan/deadletter"
)

// Scanner reads and removes the letters of one cluster's dead-letter topics.
type Scanner struct {
	cluster     *conn.Cluster
	producer    *produce.Producer
	provisioner *topology.Provisioner
	roles       topology.Roles

	mu sync.Mutex
	// removalLogs is by the topic of removals.
	removalLogs map[string]*removalLog
	// noteLogs has a *noteLog for each route's base.
	noteLogs sync.Map
}

// New keeps roles, which must be complete before the first scan.
func New(cluster *conn.Cluster, producer *produce.Producer, provisioner *topology.Provisioner, roles topology.Roles) *Scanner {
	return &Scanner{cluster: cluster, producer: producer, provisioner: provisioner, roles: roles, removalLogs: map[string]*removalLog{}}
}

// leftToRetention is true of a crash log, whose entries expire and get no removals.
func (s *Scanner) leftToRetention(topic string) bool { return s.roles[topic] == topology.RoleSuspects }

// mostToSize is the most offsets of a partition that a scan reads only to learn its size.
const mostToSize = 100_000

// Open begins a scan of the letters that are in topic now.
func (s *Scanner) Open(ctx context.Context, topic string, access deadletter.Access) (driver.Cursor, error) {
	c, err := s.newCursor(ctx, topic, access)
	if err != nil {
		return nil, err
	}
	for _, r := range c.unread {
		letters := c.snapshot.removed[r.Partition].outside(r)
		if letters <= mostToSize && !s.leftToRetention(topic) {
			counted, err := c.count(ctx, r)
			if err != nil {
				return nil, err
			}
			letters = counted.letters + counted.hidden
		}
		c.size += letters
	}
	return c, nil
}

func (s *Scanner) newCursor(ctx context.Context, topic string, access deadletter.Access) (*cursor, error) {
	c := &cursor{scanner: s, removing: access == deadletter.Removing && !s.leftToRetention(topic)}
	describe := s.describeLetters
	if c.removing {
		describe = s.prepareRemovals
	}
	existing, err := describe(ctx, topic)
	if err != nil {
		return nil, err
	}
	own, err := topology.SettingsIfAllowed(ctx, s.cluster, topic, existing)
	if err != nil {
		return nil, err
	}
	c.retention, c.compacted = own.TimeLimit(), own.Compacts()
	if c.snapshot, err = s.readSnapshot(ctx, topic, existing); err != nil {
		return nil, err
	}
	if c.removing {
		if err := c.checkRemovable(); err != nil {
			return nil, err
		}
	}
	c.unread = slices.Clone(c.snapshot.ranges)
	return c, nil
}
