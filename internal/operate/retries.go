package operate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/words"
)

// Retries are waiting retries that a person can be shown before they are made due.
type Retries struct {
	Groups   []deadletter.Group
	Coverage deadletter.Coverage
	// Filter matches them, and none that fails later. [Retries.Order] makes it fit for RetryNow, where [Retries.MayExist].
	Filter deadletter.Filter

	// BetweenHops is for a caller that knows of a backlog which may hold others.
	BetweenHops bool

	chosenBy deadletter.Filter
	// byID is set if Filter names just those that were seen.
	byID bool
	// storedGroups has the first few groups that a consumer knows them by.
	storedGroups []string
}

// MayExist reports whether there is any to make due, seen or not.
func (r Retries) MayExist() bool {
	return r.Coverage.Matched > 0 || r.Coverage.Shortfall != "" || r.BetweenHops && !r.byID
}

// HiddenByBacklog says why a scan may have missed retries, where nothing reads the consumer's backlog. It is "" for no backlog.
func HiddenByBacklog(backlog int) string {
	if backlog == 0 {
		return ""
	}
	return fmt.Sprintf("the consumer is paused or stopped, with %s in its queue. Retries that are between two hops of a wait may be among them: "+
		"they cannot be shown, but they can be made due", words.Counted(backlog, "message"))
}

// mostRetryIDs is more than a control note holds.
const mostRetryIDs = 1000

// SelectRetries reads waiting, and changes nothing. A consumer applies the filter to its retries as they are
// stored, so where that would choose others than filter does, they are named by their ids.
func SelectRetries(ctx context.Context, waiting deadletter.Store, filter deadletter.Filter) (Retries, error) {
	var ids, storedGroups []string
	stored := filter
	stored.View, stored.Where = nil, nil
	mayDiffer := filter.NeedsView() || filter.Where != nil
	until, byID := time.Now().UTC(), filter.Limit > 0 || filter.Where != nil
	observed := Observe(waiting, Observer{Found: func(entries []deadletter.Entry) {
		for i := range entries {
			letter := &entries[i].Letter
			matches := filter.Match(letter)
			byID = byID || filter.NeedsView() && matches != stored.Match(letter)
			if !matches {
				continue
			}
			// The service's clock may be ahead of this one.
			if !letter.FailedAt.Before(until) {
				until = letter.FailedAt.Add(time.Millisecond)
			}
			if mayDiffer && len(storedGroups) < fewRetryIDs {
				if group := letter.GroupID(); !slices.Contains(storedGroups, group) {
					storedGroups = append(storedGroups, group)
				}
			}
			if len(ids) < cmp.Or(filter.Limit, mostRetryIDs) {
				ids = append(ids, letter.ID)
			}
		}
	}})
	groups, coverage, err := deadletter.Groups(ctx, observed, filter)
	if filter.Until.IsZero() || until.Before(filter.Until) {
		stored.Until = until
	}
	if byID {
		stored = deadletter.Filter{IDs: ids, Until: stored.Until}
	}
	if err == nil && byID && len(ids) == 0 && coverage.Shortfall != "" {
		err = fmt.Errorf("a limit needs retries that can be seen, and so does a search of decoded payloads: %s", coverage.Shortfall)
	}
	return Retries{Groups: groups, Coverage: coverage, Filter: stored, chosenBy: filter, byID: byID, storedGroups: storedGroups}, err
}

// fewRetryIDs fit in a control note.
const fewRetryIDs = 50

// Order returns a filter for RetryNow. Where r has too many ids for that, it reads waiting again, for one that chooses the same retries by their errors.
func (r Retries) Order(ctx context.Context, waiting deadletter.Store) deadletter.Filter {
	if len(r.Filter.IDs) <= fewRetryIDs || len(r.Groups) == 0 || r.chosenBy.Limit > 0 {
		return r.Filter
	}
	byText := deadletter.Filter{Builds: r.chosenBy.Builds, Since: r.chosenBy.Since, Until: r.Filter.Until}
	byGroups := byText
	byText.Error = slices.MaxFunc(strings.Split(r.Groups[0].Pattern, "*"), func(a, b string) int { return len(a) - len(b) })
	byGroups.Groups = r.storedGroups
	for _, short := range []deadletter.Filter{byText, byGroups} {
		chosen := 0
		coverage, err := deadletter.Walk(ctx, waiting, short, func(letter deadletter.Letter) error {
			if r.chosenBy.Match(&letter) {
				chosen++
			}
			return nil
		})
		if err == nil && chosen == coverage.Matched && chosen == r.Coverage.Matched {
			return short
		}
	}
	return r.Filter
}
