package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/components/cqrs"

	"github.com/mulligan/mulligan/examples/cqrs/events"
	"github.com/mulligan/mulligan/middleware/inbox"
	"github.com/mulligan/mulligan/retry"
)

const bankSchema = `
CREATE TABLE accounts        (id TEXT PRIMARY KEY, balance INTEGER NOT NULL, version INTEGER NOT NULL);
CREATE TABLE statement_lines (account TEXT NOT NULL, version INTEGER NOT NULL, text TEXT NOT NULL);
CREATE TABLE welcome_letters (account TEXT NOT NULL);`

// Deposit is a command. An account's first deposit opens it.
type Deposit struct {
	Account string
	Amount  int64
}

// GetAccount is named as the getter of the generated events is.
func (d *Deposit) GetAccount() string { return d.Account }

// bank has the handlers. Each runs in the inbox's transaction, so it takes effect once or not at all.
type bank struct {
	// events writes to the outbox, in that same transaction.
	events *cqrs.EventBus
}

func (b bank) deposit(ctx context.Context, cmd *Deposit) error {
	var version int64
	err := inbox.Tx(ctx).QueryRowContext(ctx, `
		INSERT INTO accounts VALUES ($1, $2, 2)
		ON CONFLICT DO UPDATE SET balance = balance + $2, version = version + 1
		RETURNING version`, cmd.Account, cmd.Amount).Scan(&version)
	if err != nil {
		return err
	}
	if version == 2 { // a new account, whose opening is version 1
		if err := b.events.Publish(ctx, &events.AccountOpened{Account: cmd.Account, Version: 1}); err != nil {
			return err
		}
	}
	return b.events.Publish(ctx, &events.MoneyDeposited{Account: cmd.Account, Version: version, Amount: cmd.Amount})
}

func (bank) welcome(ctx context.Context, e *events.AccountOpened) error {
	_, err := inbox.Tx(ctx).ExecContext(ctx, `INSERT INTO welcome_letters VALUES ($1)`, e.Account)
	return err
}

func (bank) opened(ctx context.Context, e *events.AccountOpened) error {
	if retry.Attempt(ctx) == 1 { // to show that the deposits wait for it
		return errors.New("the statement service is busy")
	}
	return addLine(ctx, e.Account, e.Version, "opened")
}

func (bank) deposited(ctx context.Context, e *events.MoneyDeposited) error {
	return addLine(ctx, e.Account, e.Version, fmt.Sprintf("deposited %d", e.Amount))
}

// addLine keeps a statement in order on any broker: an event that has overtaken another waits for it.
func addLine(ctx context.Context, account string, version int64, text string) error {
	tx := inbox.Tx(ctx)
	var last int64
	if err := tx.QueryRowContext(ctx, `SELECT coalesce(max(version), 0) FROM statement_lines WHERE account = $1`, account).Scan(&last); err != nil {
		return err
	}
	if version > last+1 {
		return retry.Defer(fmt.Errorf("event %d has come before event %d", version, last+1), time.Second)
	}
	_, err := tx.ExecContext(ctx, `INSERT INTO statement_lines VALUES ($1, $2, $3)`, account, version, text)
	return err
}
