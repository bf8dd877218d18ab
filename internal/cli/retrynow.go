package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/operate"
	"github.com/mulligan/mulligan/internal/words"
)

type retryNowCommand struct{ changeCommand }

func (a *app) retryNowCommand() *cobra.Command {
	c := &retryNowCommand{changeCommand{app: a, verb: "retry"}}
	cmd := &cobra.Command{
		Use:   "retry-now CONSUMER",
		Short: "Make waiting retries due now",
		Long: `Make waiting retries due now. Each keeps its count, and is handled once. It needs a
filter or --all, shows the retries, and asks. One that fails after that is left out.

If the consumer is paused or stopped, they run when it is back. On SQS, each runs
when its hop ends, which is within 15 minutes.`,
		Example: `  mulligan retry-now billing --version v1.8.2
  mulligan retry-now billing --all --yes`,
		ValidArgsFunction: a.completeArguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := c.check(args); err != nil {
				return err
			}
			return a.withWaiting(cmd.Context(), c.filter, func(store letterStore) error { return c.run(cmd.Context(), store) })
		},
	}
	c.addFlags(cmd)
	must(cmd.Flags().MarkHidden("reason"))
	return cmd
}

func (c *retryNowCommand) run(ctx context.Context, store letterStore) error {
	retries, err := operate.SelectRetries(ctx, store.withProgress(nil), c.filter)
	if err != nil {
		return err
	}
	coverage, chosen := retries.Coverage, store.counted(retries.Coverage.Matched)
	if coverage.Matched > 0 {
		out := c.previewOutput()
		out.Line("Selected %s of %s in %s:\n", words.Number(coverage.Matched), store.counted(coverage.Size), store.name)
		printPreviewGroups(out, retries.Groups)
		if err := out.Flush(); err != nil {
			return err
		}
	}
	retries.BetweenHops = c.warnOfHops(store)
	if retries.BetweenHops && coverage.Matched == 0 {
		chosen = "the waiting retries that match"
	}
	if unseen := store.shortfallErr(coverage); unseen != nil {
		c.stderr.Warn("%v", unseen)
		chosen = "the waiting retries that match"
	}
	if !c.dryRun && retries.MayExist() {
		if !c.yes {
			if err := c.confirm(ctx, "run "+chosen+" now"); err != nil {
				return err
			}
		}
		err = c.steered(ctx, store, "retry-now", c.subject(), func() error { return store.waiting.RetryNow(ctx, retries.Order(ctx, store.waiting)) })
	}
	if coverage.Shortfall == "" {
		err = errors.Join(err, missingIDs(store, c.filter, coverage.Matched))
	}
	return errors.Join(err, c.report(ctx, retries, chosen, err))
}

func (c *retryNowCommand) report(ctx context.Context, retries operate.Retries, chosen string, failure error) error {
	switch {
	case c.json:
		result := deadletter.Result{Selected: retries.Coverage.Matched, Shortfall: retries.Coverage.Shortfall}
		if failure == nil && !c.dryRun {
			result.Done = result.Selected
		}
		return c.out.Object(selectionSummary{c.summary(ctx, "retry-now", result, failure), retries.Coverage, retries.Groups})
	case failure != nil:
	case !retries.MayExist():
		c.out.Line("Nothing to retry.")
	case c.dryRun:
		c.out.Line("Dry run: would make %s due. Nothing was changed.", chosen)
	case retries.Coverage.Shortfall != "", retries.Coverage.Matched == 0:
		c.out.Line("The order is stored. A retry that matches it runs as soon as the broker delivers it.")
	default:
		c.out.Line("Made %s due.", chosen)
	}
	return nil
}
