package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/archive"
)

func (a *app) show() *cobra.Command {
	var filter deadletter.Filter
	var raw bool
	cmd := &cobra.Command{
		Use:   "show CONSUMER [ID]",
		Short: "Show one dead letter in full, with its history and payload",
		Long: `Show the dead letter with this id, or else the first that matches the filters, in
full: its record, history, headers and payload. --limit shows more than one. A
letter that was redriven or purged is shown by its id while the archive keeps it.`,
		Example: `  mulligan show billing 5f0c2a9e41b7d3c86a1e90f4
  mulligan show billing --group 3f9a1c07be
  mulligan show billing 5f0c2a9e41b7d3c86a1e90f4 --raw > order.json`,
		RunE: func(cmd *cobra.Command, args []string) error {
			ids, err := a.target.take(args, 1)
			if err != nil {
				return err
			}
			if filter.IDs = append(filter.IDs, ids...); len(filter.IDs) <= 1 {
				filter.Limit = cmp.Or(filter.Limit, 1)
			}
			if raw && (a.json || filter.Limit != 1) {
				return usagef("--raw prints the payload of one letter and nothing else: leave out --json, --limit and further ids")
			}
			return a.withSource(cmd.Context(), func(src source) error { return a.showLetters(cmd.Context(), src, filter, raw) })
		},
	}
	cmd.Flags().BoolVar(&raw, "raw", false, "print the payload alone, byte for byte (escaped on a terminal)")
	addFilter(cmd, &filter)
	a.addTarget(cmd)
	return cmd
}

func (a *app) showLetters(ctx context.Context, src source, filter deadletter.Filter, raw bool) error {
	shown, unseen := 0, slices.Compact(slices.Sorted(slices.Values(filter.IDs)))
	show := func(letter deadletter.Letter, note *archive.Note) error {
		unseen = slices.DeleteFunc(unseen, func(id string) bool { return id == letter.ID })
		if note != nil && (a.json || raw) {
			a.console.note("Letter %s was %s.", letter.ID, describeNote(note))
		}
		if !letter.ExpiresAt.IsZero() && (a.json || raw) {
			a.console.note("Letter %s expires at %s, when the broker deletes it.", letter.ID, stamp(letter.ExpiresAt))
		}
		switch shown++; {
		case a.json:
			return a.out.letter(letter)
		case raw && a.out.terminal:
			a.out.line("%s", escapeBlock(string(letter.Payload), ""))
		case raw:
			_, _ = a.out.Write(letter.Payload)
		case shown > 1:
			a.out.line("\n%s\n", a.out.paint(faint, "---"))
			fallthrough
		default:
			printLetter(a.out, &letter, note)
			if err := a.printEdits(ctx, src, &letter, note); err != nil {
				return err
			}
		}
		return a.out.err()
	}
	coverage, err := deadletter.Walk(ctx, src, filter, func(letter deadletter.Letter) error { return show(letter, nil) })
	for _, id := range slices.Clone(unseen) {
		if err != nil || src.archived == nil || filter.Limit > 0 && shown >= filter.Limit {
			break
		}
		var item archive.Item
		if item, err = src.archived.Get(ctx, id); errors.Is(err, archive.ErrNotFound) {
			err = nil
		} else if err == nil && filter.Match(&item.Letter) {
			err = show(item.Letter, item.Note)
		}
	}
	if err != nil {
		return without(err, errAbandoned)
	}
	if coverage.Shortfall != "" && (len(filter.IDs) == 0 || len(unseen) > 0) {
		return shortfallErr(coverage)
	}
	if shown == 0 && len(filter.IDs) == 0 {
		return errors.New("no dead letter in " + src.name + " matches")
	}
	return missingIDs(src, filter, shown)
}

// printEdits adds the archive's other payload of a letter that is an edit, or has been edited.
func (a *app) printEdits(ctx context.Context, src source, letter *deadletter.Letter, note *archive.Note) error {
	edited := note != nil && note.Resolution == archive.Edited
	if src.archived == nil || letter.EditOf == "" && !edited {
		return nil
	}
	item, err := src.archived.Get(ctx, letter.ID)
	if err != nil {
		return without(err, archive.ErrNotFound)
	}
	if item.EditOf != "" {
		original, err := src.archived.Get(ctx, item.EditOf)
		if err == nil {
			printPayload(a.out, strings.TrimSuffix(fmt.Sprintf("Original payload, of letter %s, %s", original.ID, describeNote(original.Note)), ", "), original.Payload)
		} else if !errors.Is(err, archive.ErrNotFound) {
			return err
		}
	}
	if item.EditID == "" {
		return nil
	}
	edit, err := src.archived.Get(ctx, item.EditID)
	if err == nil {
		printPayload(a.out, "Edited payload, sent as letter "+edit.ID, edit.Payload)
	}
	return without(err, archive.ErrNotFound)
}

// missingIDs is the error, if any, for letters that were named and not found.
func missingIDs(src source, filter deadletter.Filter, found int) error {
	switch wanted := len(filter.IDs); {
	case found >= wanted || found == filter.Limit && found > 0:
		return nil
	case wanted == 1:
		return fmt.Errorf("no dead letter in %s matches the id %q: it may have been redriven or purged", src.name, filter.IDs[0])
	default:
		return fmt.Errorf("only %d of the %d ids match in %s: the others may have been redriven or purged", found, wanted, src.name)
	}
}
