package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/cli/term"
	"github.com/mulligan/mulligan/internal/words"
)

func (a *app) groupsCommand() *cobra.Command {
	var filter deadletter.Filter
	cmd := &cobra.Command{
		Use:   "groups CONSUMER",
		Short: "Group dead letters by their cause",
		Long: `Group dead letters by their last error, with ids, numbers and addresses folded
to *. The largest group comes first. Give a group's id to --group in any command.
A count that ends in + is a lower bound; list --group finds all of its letters.`,
		Example: `  mulligan groups billing
  mulligan groups billing --since 2h --reason exhausted
  mulligan groups --url amqp://localhost --queue orders.dlq`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := a.target.take(args, 0); err != nil {
				return err
			}
			return a.withStore(cmd.Context(), func(store letterStore) error {
				groups, coverage, err := deadletter.Groups(cmd.Context(), store.withProgress(nil), filter)
				if err != nil {
					return err
				}
				defer a.reportCoverage(store, filter, coverage)
				if a.json {
					return errors.Join(term.Objects(a.out, groups), shortfallErr(coverage))
				}
				printGroups(a.out, groups)
				return shortfallErr(coverage)
			})
		},
	}
	addFilter(cmd, &filter)
	a.addTarget(cmd)
	return cmd
}

func printGroups(out *term.Output, groups []deadletter.Group) {
	t := term.Table{Out: out, Columns: []term.Column{{Title: "GROUP"}, {Title: "COUNT", Numeric: true}, {Title: "FIRST"}, {Title: "LAST"}, {Title: "ERROR"}}}
	for _, g := range groups {
		t.Add(term.Row{
			Cells:  []string{g.ID, countOf(g), out.When(g.First), out.When(g.Last), g.Pattern},
			Remark: fmt.Sprintf("e.g. %s: %s", g.ExampleID, term.Headline(g.ExampleError)),
		})
	}
	t.Flush()
}

func countOf(g deadletter.Group) string {
	if g.AtLeast {
		return words.Number(g.Count) + "+"
	}
	return words.Number(g.Count)
}
