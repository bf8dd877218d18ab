package faulttest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/internal/testbrokers"
	"github.com/mulligan/mulligan/middleware/inbox"
)

// A counter is a worker's way to a count in PostgreSQL. The count is the sum of a row for
// each message, so that one counted twice cannot hide one that is missing.
type counter struct {
	db   *sql.DB
	once *inbox.Inbox
}

func openCounter(ctx context.Context, url string) (*counter, error) {
	db, err := sql.Open("pgx", url)
	if err != nil {
		return nil, err
	}
	// Many workers share the server with other packages' tests.
	db.SetMaxOpenConns(4)
	db.SetMaxIdleConns(4)
	once, err := inbox.New(ctx, db, inbox.Config{})
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &counter{db, once}, nil
}

// increment adds 1 through the inbox, and then gives it outcome, which must undo that if it
// is an error. The inbox wraps only this much of a call, or it would hide the duplicates
// and replays that the ledger checks.
func (c *counter) increment(msg *message.Message, s subject, outcome error) (called bool, err error) {
	_, err = c.once.Middleware(func(msg *message.Message) ([]*message.Message, error) {
		called = true
		ctx := msg.Context()
		_, err := inbox.Tx(ctx).ExecContext(ctx,
			`INSERT INTO counter VALUES ($1, $2, 1) ON CONFLICT (consumer, id) DO UPDATE SET n = counter.n + 1`, s.consumer, s.id)
		if err != nil {
			return nil, err
		}
		return nil, outcome
	})(msg)
	if errors.Is(err, errDeclined) {
		return called, nil
	}
	return called, err
}

// createCounter has the workers that start from now on increment a counter.
func (r *run) createCounter() {
	r.service.Database = testbrokers.Postgres(r)
	conn, err := pgx.Connect(r.ctx, r.service.Database)
	require.NoError(r, err)
	defer conn.Close(r.ctx)
	_, err = conn.Exec(r.ctx, `CREATE TABLE counter (consumer TEXT, id INT, n INT NOT NULL, PRIMARY KEY (consumer, id))`)
	require.NoError(r, err)
}

// killBetweenCommitAndAck leaves a message that is sure to come again after its commit.
// The other faults leave such messages only by chance, and on a FIFO queue seldom.
func (r *run) killBetweenCommitAndAck() {
	r.service.NeverAcks = true
	w := r.startWorker()
	r.service.NeverAcks = false
	t := task{ID: 0, Behaviour: healthy} // no producer has this id
	require.True(r, r.send(r.publisher, []int{t.ID}, []*message.Message{r.offer(t, "committed")}))
	r.await("the commit", func() bool { return r.everyConsumerHas(handled) })
	w.kill()
}

func (r *run) everyConsumerHas(what event) bool {
	return !slices.ContainsFunc(r.site.consumers, func(c promise) bool { return r.ledger.total(c.consumer, what) == 0 })
}

// assertCountedOnce is for a run whose workers have stopped.
func (r *run) assertCountedOnce(c promise, v verdict) {
	conn, err := pgx.Connect(r.ctx, r.service.Database)
	require.NoError(r, err)
	defer conn.Close(r.ctx)
	rows, err := conn.Query(r.ctx, `SELECT id, n FROM counter WHERE consumer = $1`, c.consumer)
	require.NoError(r, err)
	var id, n, ofConfirmed, ofOthers int
	added := map[int]int{}
	_, err = pgx.ForEachRow(rows, []any{&id, &n}, func() error {
		added[id] = n
		if _, ok := r.ledger.confirmed[id]; ok {
			ofConfirmed += n
		} else {
			ofOthers += n
		}
		return nil
	})
	require.NoError(r, err)

	fmt.Fprintf(r.Output(), "%s: counter %d, and %d for publishes that were not confirmed; the inbox skipped %d calls\n",
		c.consumer, ofConfirmed, ofOthers, r.ledger.total(c.consumer, skipped))
	assert.Equal(r, v.handled, ofConfirmed, "the counter of consumer %s", c.consumer)
	ids := r.ledger.miscounted(c.consumer, added)
	for _, id := range ids[:min(len(ids), 3)] {
		r.Errorf("consumer %s: one of %d miscounted has added %d: %v\n%q", c.consumer, len(ids), added[id], r.ledger.offers[id], r.ledger.histories[subject{c.consumer, id}])
	}
}
