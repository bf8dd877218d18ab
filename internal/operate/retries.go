package operate

import (
	"context"
	"fmt"
	"time"

	"github.com/mulligan/mulligan/deadletter"
)

// Retries are waiting retries that a person can be shown before they are made due.
type Retries struct {
	Groups   []deadletter.Group
	Coverage deadletter.Coverage
	// Filter matches them, and none that fails later. It is for RetryNow.
	Filter deadletter.Filter
}

// MayExist reports whether there is any to make due, seen or not.
func (r Retries) MayExist() bool { return r.Coverage.Matched > 0 || r.Coverage.Shortfall != "" }

// SelectRetries reads waiting, and changes nothing.
func SelectRetries(ctx context.Context, waiting deadletter.Store, filter deadletter.Filter) (Retries, error) {
	var ids []string
	until := time.Now().UTC()
	observed := Observe(waiting, Observer{Found: func(entries []deadletter.Entry) {
		for i := range entries {
			letter := &entries[i].Letter
			if !filter.Match(letter) {
				continue
			}
			// The service's clock may be ahead of this one.
			if !letter.FailedAt.Before(until) {
				until = letter.FailedAt.Add(time.Millisecond)
			}
			if len(ids) < filter.Limit {
				ids = append(ids, letter.ID)
			}
		}
	}})
	groups, coverage, err := deadletter.Groups(ctx, observed, filter)
	if filter.Until.IsZero() || until.Before(filter.Until) {
		filter.Until = until
	}
	if err == nil && filter.Limit > 0 && len(ids) == 0 && coverage.Shortfall != "" {
		err = fmt.Errorf("a limit needs retries that can be seen: %s", coverage.Shortfall)
	}
	if filter.Limit > 0 {
		filter.IDs, filter.Limit = ids, 0
	}
	return Retries{groups, coverage, filter}, err
}
