// Package operate is what the command line and the console share above package
// deadletter: which letters a request selects, how a change is made, what its
// outcome was, and how many letters a consumer has.
//
// It knows no flag, no form and no driver, and leaves the wording to its callers.
package operate

import (
	"context"
	"errors"
	"math"
	"strconv"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/archive"
)

// Action is a kind of change.
type Action int

// The actions.
const (
	Redrive Action = iota + 1
	Purge
)

// Resolution is what the archive notes on the letters that a removes.
func (a Action) Resolution() archive.Resolution {
	if a == Purge {
		return archive.Purged
	}
	return archive.Redriven
}

// Change is what to do with the selected letters.
type Change struct {
	Action Action
	// Courier and Options are for a redrive. Options.Progress is not used.
	Courier deadletter.Courier
	Options deadletter.RedriveOptions
}

// Apply makes the change, which uses up the selection. progress may be nil.
func (c Change) Apply(ctx context.Context, selection *deadletter.Selection, progress func(deadletter.Result)) (deadletter.Result, error) {
	switch c.Action {
	case Redrive:
		c.Options.Progress = progress
		return deadletter.Redrive(ctx, selection, c.Courier, c.Options)
	case Purge:
		return deadletter.Purge(ctx, selection, progress)
	default:
		return deadletter.Result{}, errors.Join(errors.New("the change has no action"), selection.Close(ctx))
	}
}

// ParseRate reads the letters a second of a redrive. It refuses 0, which would mean no limit.
func ParseRate(text string) (float64, error) {
	rate, err := strconv.ParseFloat(text, 64)
	if err != nil || rate <= 0 || math.IsNaN(rate) || math.IsInf(rate, 0) {
		return 0, errors.New("give the letters a second as a number above 0, such as 200 or 0.5")
	}
	return rate, nil
}
