package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
)

// previewGroups keeps the question on one screen with what it is about.
const previewGroups = 8

// change is what redrive and purge share: they select letters, show them, ask,
// act on exactly those, and count.
type change struct {
	*app
	// verb is the command's name; doing and did are its other forms.
	verb, doing, did string
	// final is set if the change cannot be undone.
	final bool

	filter           deadletter.Filter
	all, yes, dryRun bool
	// exported names an export, whose letters are the ones to change.
	exported string

	// see, unless it is nil, is shown each letter that is read to make the selection.
	see func(*deadletter.Letter)
	// describe says what will become of the letters.
	describe func(*output)
	act      func(*deadletter.Selection, func(deadletter.Result)) (deadletter.Result, error)
}

func (c *change) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&c.all, "all", false, c.verb+" every letter that is there now")
	cmd.Flags().BoolVarP(&c.yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVarP(&c.dryRun, "dry-run", "n", false, "show the letters, and change nothing")
	addFilter(cmd, &c.filter)
	c.addTarget(cmd)
}

// check refuses what it can before any letter is read.
func (c *change) check(args []string) error {
	if _, err := c.target.take(args, 0); err != nil {
		return err
	}
	narrowing := c.filter
	narrowing.Limit = 0
	switch {
	case c.exported != "" && c.all:
		return usagef("--all means every letter: leave out either it or --exported")
	case c.filter.IsZero() && !c.all && c.exported == "":
		return usagef("say which letters to %s: give a filter, such as --group or --id, or --all", c.verb)
	case !narrowing.IsZero() && c.all:
		return usagef("--all means every letter: leave out either it or the filter")
	case !c.yes && !c.dryRun && !isTerminal(c.Stdin):
		return usagef("there is no terminal on which to ask: add --yes to %s, or --dry-run to look first", c.verb)
	}
	return nil
}

func (c *change) run(ctx context.Context, src source) (err error) {
	selection, err := c.choose(ctx, src)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, selection.Close(ctx)) }()

	result := deadletter.Result{Selected: selection.Coverage.Matched, Shortfall: selection.Coverage.Shortfall}
	if err := c.preview(src, selection); err != nil {
		return err
	}
	missed := cmp.Or(shortfallErr(selection.Coverage), c.missingIDs(src, selection), selection.Err())
	if c.dryRun || result.Selected == 0 {
		return errors.Join(missed, c.report(ctx, selection, result, 0, missed))
	}
	if missed != nil {
		c.console.warn("%v", missed)
	}
	if err := c.confirm(ctx, result.Selected); err != nil {
		return err
	}

	bar := c.console.progress(c.doing)
	bar.update(0, result.Selected)
	result, err = c.act(selection, func(r deadletter.Result) { bar.update(r.Done+r.Skipped, r.Selected) })
	bar.end()
	return errors.Join(err, c.report(ctx, selection, result, time.Since(bar.began), err))
}

func (c *change) missingIDs(src source, selection *deadletter.Selection) error {
	if selection.Absent == 0 || c.exported != "" {
		return nil
	}
	return missingIDs(src, c.filter, len(c.filter.IDs)-selection.Absent)
}

// choose reads the letters for a dry run even with --all, since SelectAll gets
// ready to remove them, which may create a topic.
func (c *change) choose(ctx context.Context, src source) (*deadletter.Selection, error) {
	tapped := tap{src, c.console, c.see}
	if c.exported != "" {
		return c.chooseExported(ctx, tapped)
	}
	if !c.takesUnread() {
		return deadletter.Select(ctx, tapped, c.filter)
	}
	all, err := deadletter.SelectAll(ctx, src)
	if err != nil || !c.doubts(all.Coverage.Size) {
		return all, err
	}
	read, err := deadletter.Select(ctx, tapped, c.filter)
	if err == nil && read.Coverage.Shortfall != "" && all.Coverage.Size > 0 {
		return all, nil
	}
	if err := errors.Join(err, all.Close(ctx)); err != nil {
		return nil, err
	}
	read.Groups = nil
	return read, nil
}

func (c *change) chooseExported(ctx context.Context, store deadletter.Store) (*deadletter.Selection, error) {
	in, err := c.openInput(ctx, c.exported)
	if err != nil {
		return nil, err
	}
	defer in.close()
	selection, err := deadletter.SelectExported(ctx, store, c.filter, in)
	if is[*deadletter.LineError](err) {
		return nil, fmt.Errorf("nothing was changed: %s: %w", in.name, err)
	}
	return selection, err
}

// doubts reports whether --all should read the letters and not go by their
// count. A count of none leaves out those that another reader hides. And only
// reading tells them from those that arrive while the question is open: RabbitMQ
// has no mark in a queue, and SQS dates a letter that it moves by its first sending.
func (c *change) doubts(count int) bool {
	return count == 0 || c.final && !c.yes && count <= driver.ScanLimit
}

func (c *change) takesUnread() bool { return c.filter.IsZero() && c.exported == "" && !c.dryRun }

// preview is the result of a dry run. Otherwise it goes where the question does.
func (c *change) preview(src source, selection *deadletter.Selection) error {
	coverage := selection.Coverage
	if coverage.Matched == 0 {
		if c.exported == "" {
			c.reportCoverage(src, c.filter, coverage)
		}
		return nil
	}
	out := c.out
	if c.json || !c.dryRun {
		out = &output{screen: c.console.screen, buffer: bufio.NewWriter(c.console)}
	}
	if c.takesUnread() {
		out.line("Selected all %s in %s.", letters(coverage.Matched), src.name)
	} else {
		out.line("Selected %s of %s in %s:\n", number(coverage.Matched), letters(max(coverage.Size, coverage.Scanned)), src.name)
		printGroups(out, selection.Groups[:min(len(selection.Groups), previewGroups)])
		if more := len(selection.Groups) - previewGroups; more > 0 {
			out.line("and %s", counted(more, "smaller group"))
		}
		out.line("")
	}
	c.describe(out)
	return out.flush()
}

func (c *change) confirm(ctx context.Context, count int) error {
	if c.yes {
		return nil
	}
	_, _ = io.WriteString(c.console, c.console.paint(bold, fmt.Sprintf("Go on and %s %s? [y/N] ", c.verb, letters(count))))
	answer, err := bufio.NewReader(interruptible(ctx, c.Stdin)).ReadString('\n')
	switch answer = strings.ToLower(strings.TrimSpace(answer)); {
	case errors.Is(err, io.EOF):
		c.console.note("")
	case err != nil:
		return err
	case answer == "y" || answer == "yes":
		return nil
	}
	return errors.New("not confirmed, so nothing was changed")
}

// report gives the closing count, however the change has ended.
func (c *change) report(ctx context.Context, selection *deadletter.Selection, result deadletter.Result, took time.Duration, failure error) error {
	if c.json {
		summary := struct {
			Action string `json:"action"`
			DryRun bool   `json:"dry_run"`
			deadletter.Result
			Coverage deadletter.Coverage `json:"coverage"`
			Groups   []deadletter.Group  `json:"groups,omitempty"`
			Error    string              `json:"error,omitempty"`
		}{Action: c.verb, DryRun: c.dryRun, Result: result, Coverage: selection.Coverage, Groups: selection.Groups}
		if failure != nil {
			summary.Error = explain(ctx, failure)
		}
		return c.out.object(summary)
	}
	switch left := result.Selected - result.Done; {
	case c.dryRun:
		c.out.line("Dry run: would %s %s. Nothing was changed.", c.verb, letters(result.Selected))
	case result.Selected == 0 && failure == nil:
		c.out.line("Nothing to %s.", c.verb)
	case result.Selected == 0:
		c.out.line("Nothing was changed.")
	case result.Kept > 0 && result.CameBack > 0:
		c.out.line("The edit failed too, and is a dead letter of its own. The original stays: purge one of the two, or a later redrive sends both.")
	case result.Kept > 0:
		c.out.line("Sent the edit. The original stays, since nothing says that the edit was handled: purge it once you know.")
	case result.CameBack > 0:
		c.out.line("Sent %s of %s, and at least %s failed again; %s not sent.", number(result.Done), letters(result.Selected), number(result.CameBack), number(left))
	case left <= 0:
		c.out.line("%s %s in %s.", c.did, letters(result.Done), brief(took))
	case errors.Is(failure, deadletter.ErrIncomplete) && result.Skipped == 0:
		c.out.line("%s %s of %s; %s could not be found again.", c.did, number(result.Done), letters(result.Selected), number(left))
	default:
		c.out.line("%s %s of %s; %s left in the queue.", c.did, number(result.Done), letters(result.Selected), number(left))
	}
	return nil
}

func brief(took time.Duration) string {
	if took < 10*time.Second {
		return fmt.Sprintf("%.1fs", took.Seconds())
	}
	return span(took)
}
