package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mulligan/mulligan/deadletter"
)

func (a *app) importLetters() *cobra.Command {
	var filter deadletter.Filter
	cmd := &cobra.Command{
		Use:   "import CONSUMER [FILE]",
		Short: "Load an export into a dead-letter queue",
		Long: `Load an export, from FILE or standard input, into a dead-letter queue on any
broker. Every line is checked before any is written. Importing a file twice adds
its letters twice. If the config has an archive they go there instead, and each
id is kept once.`,
		Example: `  mulligan import billing letters.jsonl
  mulligan export billing -c kafka.yaml | mulligan import billing -c rabbitmq.yaml`,
		RunE: func(cmd *cobra.Command, args []string) error {
			rest, err := a.target.take(args, 1)
			if err != nil {
				return err
			}
			return a.withSourceFor(cmd.Context(), intent{writes: true}, func(src source) error { return a.importFrom(cmd.Context(), src, filter, fileArgument(rest)) })
		},
	}
	addFilter(cmd, &filter)
	a.addTarget(cmd)
	return cmd
}

func (a *app) importFrom(ctx context.Context, src source, filter deadletter.Filter, path string) error {
	in, err := a.openInput(ctx, path)
	if err != nil {
		return err
	}
	defer in.close()
	file, release, err := in.rewindable()
	if err != nil {
		return err
	}
	defer release()

	if src.archived != nil {
		src.name = "the archive"
	}
	store := &countingStore{Store: src, bar: a.console.progress("Importing")}
	if in.file != nil { // a bar would overwrite lines that are being typed, or the bar of an export
		store.bar.update(0, 0)
	}
	added, err := deadletter.Import(ctx, store, filter, file)
	store.bar.end()
	if is[*deadletter.LineError](err) && added == 0 {
		err = fmt.Errorf("nothing was imported: %s: %w", in.name, err)
	}
	return errors.Join(err, a.reportCount(ctx, "import", added, fmt.Sprintf("Imported %s into %s.", letters(added), src.name), err))
}

// countingStore shows the progress of an import.
type countingStore struct {
	deadletter.Store
	bar   *progress
	added int
}

// Add ignores an interrupt, which would leave it unknown what was stored.
func (s *countingStore) Add(ctx context.Context, batch []deadletter.Letter) error {
	s.added += len(batch)
	defer s.bar.update(s.added, 0)
	return s.Store.Add(context.WithoutCancel(ctx), batch)
}

// reportCount closes a command that adds messages, however it has ended.
func (a *app) reportCount(ctx context.Context, action string, done int, sentence string, failure error) error {
	if !a.json {
		if failure == nil || done > 0 {
			a.out.line("%s", sentence)
		}
		return nil
	}
	summary := struct {
		Action string `json:"action"`
		Done   int    `json:"done"`
		Error  string `json:"error,omitempty"`
	}{Action: action, Done: done}
	if failure != nil {
		summary.Error = explain(ctx, failure)
	}
	return a.out.object(summary)
}
