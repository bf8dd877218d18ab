package cli

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/mulligan/mulligan/deadletter"
)

func (a *app) list() *cobra.Command {
	var filter deadletter.Filter
	cmd := &cobra.Command{
		Use:     "list CONSUMER",
		Aliases: []string{"ls"},
		Short:   "List dead letters, one a line",
		Long: `List dead letters, one a line, in the order in which the broker gives them.
With --json each line is a whole letter, as export writes it.`,
		Example: `  mulligan list billing --limit 20
  mulligan list billing --error timeout --since 1h
  mulligan list billing --key order-17 --json | jq .payload`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := a.target.take(args, 0); err != nil {
				return err
			}
			return a.withSource(cmd.Context(), func(src source) error { return a.listLetters(cmd.Context(), src, filter) })
		},
	}
	addFilter(cmd, &filter)
	a.addTarget(cmd)
	return cmd
}

func (a *app) listLetters(ctx context.Context, src source, filter deadletter.Filter) error {
	t := table{out: a.out, columns: []column{
		{title: "ID"}, {title: "FAILED"}, {title: "REASON"}, {title: "ATTEMPTS", numeric: true}, {title: "KEY", limit: 40}, {title: "ERROR"},
	}}
	const expiryColumn = 2
	expiring := false
	visit := func(l deadletter.Letter) error {
		cells := []string{l.ID, a.out.when(l.FailedAt), string(l.Reason), attemptsOf(&l), string(l.Key), headline(l.Error)}
		if !l.ExpiresAt.IsZero() && !expiring {
			// Archived letters come first and never expire, so a second table may begin here.
			t.flush()
			t, expiring = table{out: a.out, columns: slices.Insert(t.columns, expiryColumn, column{title: "EXPIRES"})}, true
		}
		if expiring {
			cells = slices.Insert(cells, expiryColumn, stamp(l.ExpiresAt))
		}
		t.add(row{cells: cells})
		return a.out.err()
	}
	var firstExpiry time.Time
	if a.json {
		visit = func(l deadletter.Letter) error {
			if !l.ExpiresAt.IsZero() && (firstExpiry.IsZero() || l.ExpiresAt.Before(firstExpiry)) {
				firstExpiry = l.ExpiresAt
			}
			return a.out.letter(l)
		}
	}
	coverage, err := deadletter.Walk(ctx, src, filter, visit)
	t.flush()
	if err != nil {
		return without(err, errAbandoned)
	}
	a.reportCoverage(src, filter, coverage)
	if !firstExpiry.IsZero() {
		a.console.note("The first of them expires at %s, when the broker deletes it.", stamp(firstExpiry))
	}
	return shortfallErr(coverage)
}

// attemptsOf allows for other tools, most of which keep no count.
func attemptsOf(letter *deadletter.Letter) string {
	if letter.Attempts == 0 && letter.Format != "" {
		return unknown
	}
	return number(letter.Attempts)
}
