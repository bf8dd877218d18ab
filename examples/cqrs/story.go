package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"io"
	"log"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/examples/cqrs/events"
)

var amounts = []int64{10, 20, 30}

// story plays a customer, and prints what happens to their account. The account
// is new in each run, since a broker may hold what an earlier one left.
type story struct {
	db            *sql.DB
	out           *log.Logger
	account       string
	hasDeadLetter atomic.Bool
}

func newStory(db *sql.DB, out io.Writer) *story {
	return &story{db: db, out: log.New(out, "", 0), account: "account-" + rand.Text()[:6]}
}

func (s *story) tell(ctx context.Context, cfg brokers.Config, pub message.Publisher) error {
	s.out.Printf("Sending %d deposits and a damaged event for %s\n\n", len(amounts), s.account)
	commands, err := newCommandBus(pub, cfg.Consumers["deposit"].Topic)
	if err != nil {
		return err
	}
	for _, amount := range amounts {
		if err := commands.Send(ctx, &Deposit{Account: s.account, Amount: amount}); err != nil {
			return err
		}
	}

	damaged, err := eventMarshaler.Marshal(&events.MoneyDeposited{Account: s.account})
	if err != nil {
		return err
	}
	damaged.Payload = damaged.Payload[:5]
	if err := pub.Publish(cfg.Consumers["statements"].Topic, damaged); err != nil {
		return err
	}
	return s.conclude(ctx)
}

func (s *story) retrying(_ context.Context, l deadletter.Letter) {
	if string(l.Key) == s.account {
		s.out.Printf("  %s: %s waits: %s", l.Consumer, l.Header("name"), l.Error)
	}
}

func (s *story) deadLettered(_ context.Context, l deadletter.Letter) {
	if string(l.Key) == s.account {
		s.out.Printf("  %s: dead letter at attempt %d: %s", l.Consumer, l.Attempts, l.Error)
		s.hasDeadLetter.Store(true)
	}
}

// conclude queries the read models until they are complete.
func (s *story) conclude(ctx context.Context) error {
	for ; ctx.Err() == nil; pause(ctx, 50*time.Millisecond) {
		var lines, letters int
		var statement string
		err := s.db.QueryRowContext(ctx, `
			SELECT count(*), coalesce(group_concat('  ' || version || ' ' || text, char(10) ORDER BY rowid), ''),
				(SELECT count(*) FROM welcome_letters WHERE account = $1)
			FROM statement_lines WHERE account = $1`, s.account).Scan(&lines, &statement, &letters)
		if err != nil {
			return err
		}
		if lines > len(amounts) && letters > 0 && s.hasDeadLetter.Load() {
			s.out.Printf("\nThe statement, in the order in which it was written\n\n%s\n\nWelcome letters: %d", statement, letters)
			return nil
		}
	}
	return fmt.Errorf("wait for the statement, the welcome letter and the dead letter: %w", context.Cause(ctx))
}
