package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/words"
)

// reportCoverage closes a listing with how much of the store it stands for. One
// that missed letters needs [shortfallErr] too.
func (a *app) reportCoverage(store letterStore, filter deadletter.Filter, c deadletter.Coverage) {
	_ = a.out.Flush() // the note belongs below the listing; Run reports a failure
	defer a.warnOfHops(store)
	switch {
	case c.Shortfall != "":
	case c.Scanned == 0:
		a.stderr.Note("No %s in %s.", strings.TrimPrefix(store.counted(0), "0 "), store.name)
	case c.Matched == filter.Limit && filter.Limit > 0 && c.Scanned < c.Size:
		a.stderr.Note("Stopped at the limit of %s, after reading %s of %s in %s.", words.Number(c.Matched), words.Number(c.Scanned), store.counted(c.Size), store.name)
	case c.Matched == c.Scanned:
		a.stderr.Note("%s in %s.", store.counted(c.Matched), store.name)
	default:
		a.stderr.Note("%s of %s in %s matched.", words.Number(c.Matched), store.counted(c.Scanned), store.name)
	}
}

// shortfallErr is nil unless letters were out of reach.
func (store letterStore) shortfallErr(c deadletter.Coverage) error {
	switch {
	case c.Shortfall == "":
		return nil
	case c.Size > c.Scanned:
		return fmt.Errorf("this covers only %s of about %s: %s", words.Number(c.Scanned), store.counted(c.Size), c.Shortfall)
	default:
		return fmt.Errorf("this covers only %s, and there may be more: %s", store.counted(c.Scanned), c.Shortfall)
	}
}

// missingIDs is the error, if any, for letters that were named and not found.
func missingIDs(store letterStore, filter deadletter.Filter, found int) error {
	switch wanted := len(filter.IDs); {
	case found >= wanted || found == filter.Limit && found > 0:
		return nil
	case store.waiting != nil:
		return fmt.Errorf("only %d of the %s match among the waiting retries of %s: the others may have fallen due", found, words.Counted(wanted, "id"), store.name)
	case wanted == 1:
		return fmt.Errorf("no dead letter in %s matches the id %q: it may have been redriven or purged", store.name, filter.IDs[0])
	default:
		return fmt.Errorf("only %d of the %d ids match in %s: the others may have been redriven or purged", found, wanted, store.name)
	}
}

// reportCount closes a command that adds messages, however it has ended.
func (a *app) reportCount(ctx context.Context, action string, done int, sentence string, failure error) error {
	if !a.json {
		if failure == nil || done > 0 {
			a.out.Line("%s", sentence)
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
	return a.out.Object(summary)
}

// printJSON writes a letter as export does, with its decoded payload beside the stored one.
func (a *app) printJSON(store letterStore, letter deadletter.Letter) error {
	return a.out.JSONLine(new(store.view.Show(&letter)).JSON())
}

// listed returns letter for a line that has no payload.
func (store letterStore) listed(letter deadletter.Letter) deadletter.Letter {
	if store.view.Hides() {
		return *store.view.Of(&letter)
	}
	return letter
}

func letters(n int) string { return words.Counted(n, "dead letter") }

func (store letterStore) counted(n int) string {
	switch {
	case store.waiting == nil:
		return letters(n)
	case n == 1:
		return "1 waiting retry"
	default:
		return words.Number(n) + " waiting retries"
	}
}
