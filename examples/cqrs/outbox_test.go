package main

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/components/cqrs"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/examples/cqrs/events"
	"github.com/mulligan/mulligan/middleware/cqrsconfig"
	"github.com/mulligan/mulligan/middleware/inbox"
	"github.com/mulligan/mulligan/retry"
)

// ledger is a bank whose commands a test calls directly.
type ledger struct {
	*testing.T
	db   *sql.DB
	once *inbox.Inbox
	bank bank
}

func newLedger(t *testing.T, topic string) ledger {
	db, err := openDatabase(t.Context(), t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	once, err := inbox.New(t.Context(), db, inbox.Config{})
	require.NoError(t, err)
	bus, err := newEventBus(topic)
	require.NoError(t, err)
	return ledger{t, db, once, bank{bus}}
}

// deposit handles the command with that id, and then ends the call with result.
func (l ledger) deposit(id int, result error) {
	_, err := l.once.Middleware(func(msg *message.Message) ([]*message.Message, error) {
		require.NoError(l, l.bank.deposit(msg.Context(), &Deposit{Account: "a", Amount: 10}))
		return nil, result
	})(message.NewMessage(strconv.Itoa(id), nil))
	require.ErrorIs(l, err, result)
}

func (l ledger) count(table string) (rows int) {
	require.NoError(l, l.db.QueryRowContext(l.Context(), "SELECT count(*) FROM "+table).Scan(&rows))
	return rows
}

func (l ledger) forward(pub message.Publisher, logger watermill.LoggerAdapter) (stop func()) {
	forwarder, err := newForwarder(l.db, pub, logger)
	require.NoError(l, err)
	return start(l.T, forwarder)
}

type publishFunc func(topic string, msgs ...*message.Message) error

func (f publishFunc) Publish(topic string, msgs ...*message.Message) error { return f(topic, msgs...) }
func (publishFunc) Close() error                                           { return nil }

// errorLog passes on the errors that it has room for.
type errorLog struct {
	watermill.NopLogger
	errs chan error
}

func newErrorLog() errorLog { return errorLog{errs: make(chan error, 100)} }

func (l errorLog) With(watermill.LogFields) watermill.LoggerAdapter { return l }

func (l errorLog) Error(_ string, err error, _ watermill.LogFields) {
	select {
	case l.errs <- err:
	default:
	}
}

func TestEventsAreStoredOnlyWithTheirCommandAndOnce(t *testing.T) {
	t.Parallel()
	l := newLedger(t, "events")
	l.deposit(1, errors.New("failed after it published"))
	assert.Equal(t, []int{0, 0}, []int{l.count("accounts"), l.count("outbox")})
	for range 2 {
		l.deposit(1, nil)
		assert.Equal(t, []int{1, 2}, []int{l.count("accounts"), l.count("outbox")})
	}
}

func TestARowThatCannotBeUnwrappedStaysAndHoldsBackTheRest(t *testing.T) {
	t.Parallel()
	l, log := newLedger(t, "events"), newErrorLog()
	_, err := l.db.ExecContext(t.Context(), `INSERT INTO outbox (envelope) VALUES ('damaged')`)
	require.NoError(t, err)
	l.deposit(1, nil)
	stop := l.forward(publishFunc(func(string, ...*message.Message) error { return nil }), log)
	for range 5 {
		require.ErrorContains(t, next(t, log.errs), "envelope")
	}
	stop()
	assert.Equal(t, 3, l.count("outbox"))
}

func TestAnAccountsEventsKeepTheirOrderThroughFailedPublishesAndARestart(t *testing.T) {
	on(t, "memory kafka rabbitmq sns-fifo", func(t *testing.T, url string) { checkOrder(t, url, brokers.OrderKey) })
}

func TestUnderStrictOrderingTheyAlsoWaitForOneThatFails(t *testing.T) {
	on(t, "memory kafka sns-fifo", func(t *testing.T, url string) { checkOrder(t, url, brokers.OrderStrict) })
}

// checkOrder has a group that does not check versions, so that it sees the order of delivery.
func checkOrder(t *testing.T, url string, ordering brokers.Ordering) {
	topic := unique("events.bank")
	cfg := configOf(url, map[string]brokers.ConsumerConfig{"statements": {Topic: topic, Ordering: ordering}})
	client, pub, router := open(t, cfg)
	versions := make(chan int64, 1000)
	note := func(ctx context.Context, version int64) error {
		if ordering == brokers.OrderStrict && version == 1 && retry.Attempt(ctx) == 1 {
			return errors.New("busy")
		}
		assert.Equal(t, "a", brokers.Key(cqrs.OriginalMessageFromCtx(ctx)))
		versions <- version
		return nil
	}
	groups, err := cqrs.NewEventGroupProcessorWithConfig(router, cqrsconfig.Groups(client, cfg, eventMarshaler))
	require.NoError(t, err)
	require.NoError(t, groups.AddHandlersGroup("statements",
		cqrs.NewGroupEventHandler(func(ctx context.Context, e *events.AccountOpened) error { return note(ctx, e.Version) }),
		cqrs.NewGroupEventHandler(func(ctx context.Context, e *events.MoneyDeposited) error { return note(ctx, e.Version) })))
	start(t, router)

	l, log, errDown := newLedger(t, topic), newErrorLog(), errors.New("the broker is down")
	for id := range 11 {
		l.deposit(id, nil)
	}
	stop := l.forward(publishFunc(func(string, ...*message.Message) error { return errDown }), log)
	for range 3 {
		require.ErrorIs(t, next(t, log.errs), errDown)
	}
	stop()
	require.Equal(t, 12, l.count("outbox"))

	var calls atomic.Int64
	l.forward(publishFunc(func(topic string, msgs ...*message.Message) error {
		switch calls.Add(1) % 5 {
		case 2:
			return errDown
		case 4: // stored, but the answer is lost
			return errors.Join(pub.Publish(topic, msgs...), errDown)
		}
		return pub.Publish(topic, msgs...)
	}), log)

	var got []int64
	for len(got) < 12 {
		if version := next(t, versions); !slices.Contains(got, version) {
			got = append(got, version)
		}
	}
	assert.Equal(t, []int64{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}, got)
}
