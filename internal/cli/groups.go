package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mulligan/mulligan/deadletter"
)

func (a *app) groups() *cobra.Command {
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
			return a.withSource(cmd.Context(), func(src source) error {
				groups, coverage, err := deadletter.Groups(cmd.Context(), a.withProgress(src), filter)
				if err != nil {
					return err
				}
				defer a.reportCoverage(src, filter, coverage)
				if a.json {
					return errors.Join(objects(a.out, groups), shortfallErr(coverage))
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

func printGroups(out *output, groups []deadletter.Group) {
	t := table{out: out, columns: []column{{title: "GROUP"}, {title: "COUNT", numeric: true}, {title: "FIRST"}, {title: "LAST"}, {title: "ERROR"}}}
	for _, g := range groups {
		t.add(row{
			cells:  []string{g.ID, countOf(g), out.when(g.First), out.when(g.Last), g.Pattern},
			remark: fmt.Sprintf("e.g. %s: %s", g.ExampleID, headline(g.ExampleError)),
		})
	}
	t.flush()
}

func countOf(g deadletter.Group) string {
	if g.AtLeast {
		return number(g.Count) + "+"
	}
	return number(g.Count)
}
