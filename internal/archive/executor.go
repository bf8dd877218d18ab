package archive

import (
	"context"
	"database/sql"
	"errors"
	"strconv"
	"strings"
)

// executor runs statements, written with ?, on the pool or in a transaction.
type executor struct {
	*dialect
	on interface {
		ExecContext(context.Context, string, ...any) (sql.Result, error)
		QueryContext(context.Context, string, ...any) (*sql.Rows, error)
		PrepareContext(context.Context, string) (*sql.Stmt, error)
	}
}

func (a *Archive) pool() executor { return executor{a.dialect, a.db} }

func (a *Archive) transact(ctx context.Context, work func(executor) error) error {
	if err := a.file.check(); err != nil {
		return err
	}
	tx, err := a.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := work(executor{a.dialect, tx}); err != nil {
		_ = tx.Rollback() // the database may have rolled back already, and nothing was committed either way
		return err
	}
	if err := tx.Commit(); err != nil {
		return err
	}
	return a.file.check() // it may have gone meanwhile
}

func (e executor) bind(statement string) string {
	if !e.numbered {
		return statement
	}
	var bound strings.Builder
	for i, part := range strings.Split(statement, "?") {
		if i > 0 {
			bound.WriteString("$" + strconv.Itoa(i))
		}
		bound.WriteString(part)
	}
	return bound.String()
}

// exec returns how many rows the statement changed.
func (e executor) exec(ctx context.Context, statement string, args ...any) (int64, error) {
	result, err := e.on.ExecContext(ctx, e.bind(statement), args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// errEnough ends [executor.each] early, and is not returned.
var errEnough = errors.New("enough rows")

// each scans every row into targets, and then calls visit.
func (e executor) each(ctx context.Context, query string, args, targets []any, visit func() error) error {
	rows, err := e.on.QueryContext(ctx, e.bind(query), args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		err := visit()
		if errors.Is(err, errEnough) {
			return nil
		}
		if err != nil {
			return err
		}
	}
	return rows.Err()
}

// one leaves targets as they are if there is no row.
func (e executor) one(ctx context.Context, query string, args []any, targets ...any) error {
	return e.each(ctx, query, args, targets, func() error { return nil })
}

// placeholders returns "(?, ?, ?)".
func placeholders(n int) string { return "(" + strings.Repeat("?, ", n-1) + "?)" }
