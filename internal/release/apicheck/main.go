// Command apicheck is `make api`. It compares the public API with that of the
// released commit, and fails on an incompatible change that touches a name in
// the released manual and that the changelog does not name.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/mulligan/mulligan/internal/release"
)

func main() {
	if err := check(context.Background(), ".", release.Commit, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// check compares the files at root with commit. It writes the changes that it
// allows to out, and returns an error that names the others.
func check(ctx context.Context, root, commit string, out io.Writer) error {
	released, err := release.Source(ctx, root, commit)
	if err != nil {
		return err
	}
	changes, err := incompatibleChanges(ctx, released, root)
	if err != nil {
		return err
	}
	manual, err := readManual(released)
	if err != nil {
		return err
	}
	changelog, err := readChangelog(released, root)
	if err != nil {
		return err
	}
	return judge(changes, manual, changelog, out)
}

func judge(changes []change, manual, changelog string, out io.Writer) error {
	shown, announced := wordsIn(manual), namesIn(changelog)
	var refused []error
	for _, c := range changes {
		switch {
		case announced.hasAny(c.spellings):
			fmt.Fprintf(out, "allowed, in the changelog: %s\n", c.text)
		case !shown.hasAny(c.words):
			fmt.Fprintf(out, "allowed, not in the released manual: %s\n", c.text)
		default:
			refused = append(refused, fmt.Errorf("%s\n\tthis can break a program that follows the released manual: undo it, or name `%s` in %s", c.text, c.spellings[0], changelogFile))
		}
	}
	return errors.Join(refused...)
}
