package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/cli/term"
	"github.com/mulligan/mulligan/internal/operate"
	"github.com/mulligan/mulligan/internal/words"
)

func (a *app) waitingCommand() *cobra.Command {
	var filter deadletter.Filter
	cmd := &cobra.Command{
		Use:   "waiting CONSUMER",
		Short: "List the retries that wait, with their errors",
		Long: `List the retries that are not yet due, with the error and the attempt that failed.
Looking makes none late. With --json each line is as in list, with retry_at.

SQS shows no message that it delays, so there this gives only their number.`,
		Example: `  mulligan waiting billing --limit 20
  mulligan groups billing --waiting`,
		ValidArgsFunction: a.completeArguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := a.target.take(args, 0); err != nil {
				return err
			}
			return a.withWaiting(cmd.Context(), filter, func(store letterStore) error { return a.listWaiting(cmd.Context(), store, filter) })
		},
	}
	a.addFilter(cmd, &filter)
	must(cmd.Flags().MarkHidden("reason"))
	return cmd
}

// withConsumer runs work on the target, which must be a consumer of the config, with no archive.
func (a *app) withConsumer(ctx context.Context, work func(letterStore) error) error {
	if a.target.queue != "" {
		return usagef("--queue names a dead-letter queue, and this needs a consumer of the config")
	}
	return a.withStoreFor(ctx, storeUse{noLetters: true}, work)
}

// withWaiting runs work on the target's waiting retries.
func (a *app) withWaiting(ctx context.Context, filter deadletter.Filter, work func(letterStore) error) error {
	if len(filter.Reasons) > 0 {
		return usagef("--reason is for dead letters: a retry that waits has none")
	}
	return a.withConsumer(ctx, func(store letterStore) (err error) {
		if store.waiting, err = store.client.Waiting(a.target.consumer); err != nil {
			return err
		}
		store.Store, store.name = store.waiting, "consumer "+a.target.consumer
		return work(store)
	})
}

// warnOfHops reports whether the last look at waiting retries may have missed some that are between two hops.
func (a *app) warnOfHops(store letterStore) (warned bool) {
	if store.waiting == nil || store.waiting.UnreadBacklog() == 0 {
		return false
	}
	a.stderr.Warn("%s", operate.HiddenByBacklog(store.waiting.UnreadBacklog()))
	return true
}

func (a *app) listWaiting(ctx context.Context, store letterStore, filter deadletter.Filter) error {
	t := term.Table{Out: a.out, Columns: []term.Column{
		{Title: "ID"}, {Title: "DUE"}, {Title: "ATTEMPTS", Numeric: true}, {Title: "KEY", Limit: 40}, {Title: "ERROR"},
	}}
	visit := func(l deadletter.Letter) error {
		l = store.listed(l)
		t.Add(term.Row{Cells: []string{l.ID, term.Timestamp(l.RetryAt), words.Number(l.Attempts), string(l.Key), term.Headline(l.Error)}})
		return a.out.Err()
	}
	if a.json {
		visit = func(l deadletter.Letter) error { return a.printJSON(store, l) }
	}
	coverage, err := deadletter.Walk(ctx, store, filter, visit)
	t.Flush()
	if err != nil {
		return operate.Without(err, term.ErrClosed)
	}
	a.reportCoverage(store, filter, coverage)
	return store.shortfallErr(coverage)
}
