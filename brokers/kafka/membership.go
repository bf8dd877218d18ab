package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/IBM/sarama"
)

// slowJoinAfter is more than a broker makes a new group wait by default.
const slowJoinAfter = 5 * time.Second

// membership is a stream's place in its group over one set of connections. It
// is sarama's handler, and starts a term for each of sarama's sessions.
type membership struct {
	*stream
	// client is for the offsets, and group has another. Kafka answers a
	// connection's requests in order, so a commit would wait for an idle fetch.
	client sarama.Client
	group  sarama.ConsumerGroup
	// abort drops the connections, for the given cause.
	abort context.CancelCauseFunc
	// resign ends the present term in good order, and then the membership.
	resign  context.CancelCauseFunc
	current *term
	// slowJoin runs while the member waits for its next term.
	slowJoin *time.Timer
}

// attend joins the group and serves term after term, until staying ends or
// something goes wrong that calls for new connections.
func (s *stream) attend(life, staying context.Context) error {
	m := &membership{stream: s}
	life, m.abort = context.WithCancelCause(life)
	defer m.abort(nil)
	staying, m.resign = context.WithCancelCause(staying)
	defer m.resign(nil)
	defer context.AfterFunc(life, func() { m.resign(context.Cause(life)) })()

	var err error
	if m.client, err = sarama.NewClient(s.broker.seeds, s.groupConfig(life)); err != nil {
		return err
	}
	defer m.client.Close()
	if m.group, err = sarama.NewConsumerGroup(s.broker.seeds, s.route.Queue, s.groupConfig(life)); err != nil {
		return err
	}
	defer m.group.Close() // a member that cannot say goodbye is dropped when its lease ends
	s.broker.background.Go(m.watchErrors)

	topics := slices.Sorted(maps.Keys(s.rungs))
	for staying.Err() == nil {
		m.slowJoin = time.AfterFunc(slowJoinAfter, m.reportSlowJoin)
		err = m.group.Consume(staying, topics, m)
		m.slowJoin.Stop()
		if err != nil {
			break
		}
	}
	if cause := context.Cause(staying); cause != nil {
		err = cause
	}
	if errors.Is(err, sarama.ErrUnknownTopicOrPartition) {
		if survey, _ := s.broker.survey(life, topics...); len(survey.missing) > 0 {
			return missingTopics(survey.missing...)
		}
	}
	return err
}

func (s *stream) groupConfig(life context.Context) *sarama.Config {
	cfg := s.broker.config(life)
	cfg.Consumer.Return.Errors = true
	cfg.Consumer.IsolationLevel = sarama.ReadCommitted
	cfg.Consumer.Fetch.Max = 0 // with a limit, sarama skips a record that is over it
	cfg.Consumer.Offsets.Initial = sarama.OffsetOldest
	cfg.Consumer.Offsets.AutoCommit.Enable = false
	// Range is what stock Watermill offers, so the two can share a group during
	// a rolling switch, either way. It also spreads each topic by itself, where a
	// sticky assignor may give a member nothing but idle retry partitions.
	cfg.Consumer.Group.Rebalance.GroupStrategies = []sarama.BalanceStrategy{sarama.NewBalanceStrategyRange()}
	cfg.Consumer.Group.Rebalance.Timeout = rebalanceTimeout
	cfg.Consumer.Group.Session.Timeout = s.route.Lease
	// A member hears of a rebalance by its heartbeat, and the group waits for it.
	cfg.Consumer.Group.Heartbeat.Interval = min(s.route.Lease/4, time.Second)
	cfg.Net.ReadTimeout = max(cfg.Net.ReadTimeout, rebalanceTimeout+5*time.Second)
	return cfg
}

// watchErrors hears of what sarama is retrying by itself.
func (m *membership) watchErrors() {
	var logged time.Time
	for err := range m.group.Errors() {
		if errors.Is(err, sarama.ErrUnknownTopicOrPartition) {
			// If the topic comes back, its offsets will have started again.
			m.resign(err)
			continue
		}
		select {
		case <-m.left:
			continue
		default:
		}
		m.broker.fetchFault.Store(&fault{fmt.Errorf("consumer %s: %w", m.route.Consumer, err), time.Now()})
		if time.Since(logged) > 5*time.Second {
			logged = time.Now()
			m.broker.Logger.Error("cannot read from Kafka; trying again", "consumer", m.route.Consumer, "error", err)
		}
	}
}

func (m *membership) reportSlowJoin() {
	m.broker.Logger.Warn("waiting for the group to rebalance; a member that has died holds it up until its lease ends",
		"consumer", m.route.Consumer, "group", m.route.Queue, "lease", m.route.Lease)
}

func (m *membership) Setup(session sarama.ConsumerGroupSession) (err error) {
	m.slowJoin.Stop()
	if m.current, err = startTerm(m, session); err == nil {
		m.announce(m.current, nil)
	}
	return err
}

func (m *membership) ConsumeClaim(_ sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	m.current.read(claim)
	return nil
}

func (m *membership) Cleanup(sarama.ConsumerGroupSession) error {
	if m.current == nil {
		return nil
	}
	err := m.current.end()
	if err != nil {
		m.broker.Logger.Warn("cannot commit before giving up the partitions; some handled records will be delivered again",
			"consumer", m.route.Consumer, "error", err)
	}
	m.current = nil
	m.mu.Lock()
	defer m.mu.Unlock()
	m.term, m.uncommitted = nil, err
	return nil
}
