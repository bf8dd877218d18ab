package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mulligan/mulligan/internal/archive"
)

func (a *app) adopt() *cobra.Command {
	var from string
	cmd := &cobra.Command{
		Use:   "adopt CONSUMER",
		Short: "Take over archived letters after a move to another broker or topic",
		Long: `The archive keeps letters by broker, topic and consumer, so a consumer that has
moved leaves its letters behind. Without --from, this lists the other consumers
of that name in the archive. With it, that one's letters become this consumer's.`,
		Example: `  mulligan adopt billing
  mulligan adopt billing --from billing@K3QZ7MWD`,
		ValidArgsFunction: a.completeArguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := a.target.take(args, 0); err != nil {
				return err
			}
			return a.withSourceFor(cmd.Context(), intent{writes: from != "", adopts: true}, func(src source) error {
				switch {
				case src.archived == nil:
					return usagef("there is no archive, so there is nothing to adopt")
				case from == "":
					return a.listNamesakes(cmd.Context(), src.archived)
				}
				adopted, err := src.archived.Adopt(cmd.Context(), from)
				if reported := a.reportCount(cmd.Context(), "adopt", adopted, fmt.Sprintf("Adopted %s.", letters(adopted)), err); err == nil {
					return reported
				}
				return err
			})
		},
	}
	cmd.Flags().StringVar(&from, "from", "", "take the letters of the consumer with this `KEY`")
	return cmd
}

func (a *app) listNamesakes(ctx context.Context, store *archive.Store) error {
	others, err := store.Namesakes(ctx)
	if err != nil {
		return err
	}
	if len(others) == 0 {
		a.console.note("The archive has no other consumer named %s.", a.target.consumer)
	}
	t := table{out: a.out, columns: []column{{title: "KEY"}, {title: "UNRESOLVED", numeric: true}, {title: "TOPIC"}, {title: "BROKER"}, {title: "ADDRESS"}}}
	defer t.flush()
	for _, c := range others {
		if !a.json {
			t.add(row{cells: []string{c.Key, number(c.Unresolved), c.Topic, c.Broker.Kind, c.Broker.Address}})
			continue
		}
		err := a.out.object(struct {
			Key        string `json:"key"`
			Unresolved int    `json:"unresolved"`
			Topic      string `json:"topic"`
			Broker     string `json:"broker"`
			Address    string `json:"address"`
		}{c.Key, c.Unresolved, c.Topic, c.Broker.Kind, c.Broker.Address})
		if err != nil {
			return err
		}
	}
	return nil
}
