package brokertest

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/storetest"
)

// operator works on billing's dead letters, through a client that consumes nothing.
type operator struct {
	*brokers.DeadLetterQueue
	s      *scenario
	client *brokers.Client
	// broker can store what no client would.
	broker driver.Broker
}

// openOperator provisions the scenario first.
func (s *scenario) openOperator() *operator {
	s.Helper()
	op, plain := &operator{s: s}, s.fixture.Driver
	s.fixture.Driver = capturingDriver{plain, &op.broker}
	op.client = s.open(s.config())
	s.fixture.Driver = plain
	require.NoError(s, op.client.Prepare(s.Context()))
	var err error
	op.DeadLetterQueue, err = op.client.DeadLetters(billing)
	require.NoError(s, err)
	return op
}

// capturingDriver stores the broker that it opens in *opened.
type capturingDriver struct {
	driver.Driver
	opened *driver.Broker
}

func (d capturingDriver) Open(settings driver.Settings) (_ driver.Broker, err error) {
	*d.opened, err = d.Driver.Open(settings)
	return *d.opened, err
}

// Scan leaves no copy of a removed letter for the next scan. One that this scan has met is its own to remove.
func (op *operator) Scan(ctx context.Context, access deadletter.Access) (deadletter.Cursor, error) {
	cursor, err := op.DeadLetterQueue.Scan(ctx, access)
	if err != nil || !op.s.target.Duplicates {
		return cursor, err
	}
	return copyDroppingCursor{cursor, op.s.fixture.DropCopies}, nil
}

type copyDroppingCursor struct {
	deadletter.Cursor
	dropCopies func()
}

func (c copyDroppingCursor) Close(ctx context.Context) error {
	defer c.dropCopies()
	return c.Cursor.Close(ctx)
}

// addLetters adds letters for the messages name-1 to name-n, and returns those ids.
func (op *operator) addLetters(name string, n int) []string {
	op.s.Helper()
	letters := storetest.Letters(name, n)
	storetest.Add(op.s.T, op, letters...)
	return uuids(letters)
}

// sendRaw stores parcels as they are, as another tool would.
func (op *operator) sendRaw(parcels ...driver.Parcel) {
	op.s.Helper()
	for _, err := range op.broker.Send(op.s.Context(), driver.Address{Queue: op.Name()}, parcels) {
		require.NoError(op.s, err)
	}
}

// requireLetters requires that the queue holds n letters, once the consumers have
// written that many of their own in all.
func (op *operator) requireLetters(n, written int) []deadletter.Letter {
	op.s.Helper()
	op.s.until(fmt.Sprintf("%d messages to be dead-lettered", written), func() bool { return len(op.s.all(deadLettered)) >= written })
	letters := storetest.List(op.s.T, op)
	require.Len(op.s, uuids(letters), n, "the dead letters")
	return letters
}

func (op *operator) selectBy(filter deadletter.Filter, n int) *deadletter.Selection {
	op.s.Helper()
	return storetest.Select(op.s.T, op, filter, n)
}

func (op *operator) selectOne(letter deadletter.Letter) *deadletter.Selection {
	op.s.Helper()
	return op.selectBy(deadletter.Filter{IDs: []string{letter.ID}}, 1)
}

func (op *operator) selectAll() *deadletter.Selection {
	op.s.Helper()
	return storetest.SelectAll(op.s.T, op)
}

func (op *operator) tryRedrive(ctx context.Context, selection *deadletter.Selection, opts deadletter.RedriveOptions) (deadletter.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*waitLimit)
	defer cancel()
	opts.Logger = slog.New(slog.NewTextHandler(op.s.journal, nil))
	return deadletter.Redrive(ctx, selection, op, opts)
}

// redrive requires that the selection is n letters, and that they all go.
func (op *operator) redrive(selection *deadletter.Selection, n int, opts deadletter.RedriveOptions) {
	op.s.Helper()
	result, err := op.tryRedrive(op.s.Context(), selection, opts)
	require.NoError(op.s, err)
	require.Equal(op.s, deadletter.Result{Selected: n, Done: n}, result)
}

// requireStoppedRedrive requires that a redrive of everything stops early, because its
// canaries were not handled or later letters came back.
func (op *operator) requireStoppedRedrive(opts deadletter.RedriveOptions) (done int, refusal *deadletter.CanaryError) {
	op.s.Helper()
	result, err := op.tryRedrive(op.s.Context(), op.selectAll(), opts)
	require.ErrorAs(op.s, err, &refusal)
	return result.Done, refusal
}

// withoutConfig returns the same queue as a client sees it that knows no consumer.
func (op *operator) withoutConfig() *operator {
	op.s.Helper()
	cfg := op.s.config()
	cfg.Consumers = nil
	queue, err := op.s.open(cfg).DeadLettersIn(brokerName, op.Name())
	require.NoError(op.s, err)
	return &operator{DeadLetterQueue: queue, s: op.s}
}

func uuids(letters []deadletter.Letter) []string {
	return mapSlice(letters, func(letter deadletter.Letter) string { return letter.Header(deadletter.UUIDHeader) })
}
