package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mulligan/mulligan/internal/archive"
)

func (a *app) adopt() *cobra.Command {
	var from string
	c := &change{app: a, verb: "adopt"}
	cmd := &cobra.Command{
		Use:   "adopt CONSUMER",
		Short: "Take over archived letters after a move to another broker or topic",
		Long: `The archive keeps letters by broker, topic and consumer, so a consumer that has
moved leaves its letters behind. Without --from, this lists the other consumers
of that name in the archive. With it, that one's letters become this consumer's.
It asks first, and refuses those of a service that is still being archived for.`,
		Example: `  mulligan adopt billing
  mulligan adopt billing --from billing@K3QZ7MWD`,
		ValidArgsFunction: a.completeArguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := a.target.take(args, 0); err != nil {
				return err
			}
			if from != "" && !c.yes && !isTerminal(a.Stdin) {
				return usagef("there is no terminal on which to ask: add --yes to adopt")
			}
			return a.withSourceFor(cmd.Context(), intent{writes: from != "", adopts: true}, func(src source) error {
				switch {
				case src.archived == nil:
					return usagef("there is no archive, so there is nothing to adopt")
				case from == "":
					return a.listNamesakes(cmd.Context(), src.archived)
				}
				return c.adoptFrom(cmd.Context(), src.archived, from)
			})
		},
	}
	cmd.Flags().StringVar(&from, "from", "", "take the letters of the consumer with this `KEY`")
	cmd.Flags().BoolVarP(&c.yes, "yes", "y", false, "do not ask")
	return cmd
}

func (c *change) adoptFrom(ctx context.Context, store *archive.Store, key string) error {
	other, err := store.Adoptable(ctx, key)
	if err != nil {
		return err
	}
	c.console.note("The letters of %v will become those of this config's %s, and its redrive will send them to it.", other, c.target.consumer)
	if err := c.confirm(ctx, other.Unresolved); err != nil {
		return err
	}
	adopted, err := store.Adopt(ctx, key)
	return errors.Join(err, c.reportCount(ctx, "adopt", adopted, fmt.Sprintf("Adopted %s.", letters(adopted)), err))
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
