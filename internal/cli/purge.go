package cli

import (
	"github.com/spf13/cobra"

	"github.com/mulligan/mulligan/internal/cli/term"
	"github.com/mulligan/mulligan/internal/operate"
)

func (a *app) purgeCommand() *cobra.Command {
	c := &changeCommand{app: a, verb: "purge", doing: "Purging", did: "Purged", change: operate.Change{Action: operate.Purge}}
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
			c.describe = func(out *term.Output) {
				if c.exported == "" {
					out.Line("%s", out.Paint(term.Yellow, "A purge cannot be undone. mulligan export saves a copy."))
				}
			}
			return a.withStoreFor(cmd.Context(), c.use(), func(store letterStore) error { return c.run(cmd.Context(), store) })
		},
	}
	cmd.Flags().StringVar(&c.exported, "exported", "", "purge exactly the letters in this export `FILE`")
	must(cmd.MarkFlagFilename("exported"))
	c.addFlags(cmd)
	c.addTarget(cmd)
	return cmd
}
