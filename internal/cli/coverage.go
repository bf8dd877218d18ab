package cli

import (
	"fmt"

	"github.com/mulligan/mulligan/deadletter"
)

// reportCoverage closes a listing with how much of the source it stands for. One
// that missed letters needs [shortfallErr] too.
func (a *app) reportCoverage(src source, filter deadletter.Filter, c deadletter.Coverage) {
	_ = a.out.flush() // the note belongs below the listing; Run reports a failure
	switch {
	case c.Shortfall != "":
	case c.Scanned == 0:
		a.console.note("No dead letters in %s.", src.name)
	case c.Matched == filter.Limit && filter.Limit > 0 && c.Scanned < c.Size:
		a.console.note("Stopped at the limit of %s, after reading %s of %s in %s.", number(c.Matched), number(c.Scanned), letters(c.Size), src.name)
	case c.Matched == c.Scanned:
		a.console.note("%s in %s.", letters(c.Matched), src.name)
	default:
		a.console.note("%s of %s in %s matched.", number(c.Matched), letters(c.Scanned), src.name)
	}
}

// shortfallErr is nil unless letters were out of reach.
func shortfallErr(c deadletter.Coverage) error {
	switch {
	case c.Shortfall == "":
		return nil
	case c.Size > c.Scanned:
		return fmt.Errorf("this covers only %s of about %s: %s", number(c.Scanned), letters(c.Size), c.Shortfall)
	default:
		return fmt.Errorf("this covers only %s, and there may be more: %s", letters(c.Scanned), c.Shortfall)
	}
}
