package cli

import (
	"github.com/spf13/cobra"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/archive"
)

func (a *app) purge() *cobra.Command {
	c := &change{app: a, verb: "purge", doing: "Purging", did: "Purged", final: true}
	cmd := &cobra.Command{
		Use:        "purge CONSUMER",
		SuggestFor: []string{"delete", "remove", "rm"},
		Short:      "Delete dead letters for good",
		Long: `Delete dead letters for good. It needs a filter, --exported or --all, shows what
it will delete, and asks. A letter that arrives after that stays.`,
		Example: `  mulligan purge billing --group 3f9a1c07be
  mulligan export billing bad.jsonl && mulligan purge billing --exported bad.jsonl
  mulligan purge billing --until 14d --dry-run
  mulligan purge billing --all --yes`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := c.check(args); err != nil {
				return err
			}
			c.describe = func(out *output) {
				if c.exported == "" {
					out.line("%s", out.paint(yellow, "A purge cannot be undone. mulligan export saves a copy."))
				}
			}
			c.act = func(selection *deadletter.Selection, progress func(deadletter.Result)) (deadletter.Result, error) {
				return deadletter.Purge(cmd.Context(), selection, progress)
			}
			return a.withSourceFor(cmd.Context(), intent{writes: !c.dryRun, resolution: archive.Purged}, func(src source) error { return c.run(cmd.Context(), src) })
		},
	}
	cmd.Flags().StringVar(&c.exported, "exported", "", "purge exactly the letters in this export `FILE`")
	must(cmd.MarkFlagFilename("exported"))
	c.addFlags(cmd)
	return cmd
}
