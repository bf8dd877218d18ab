package console

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/audit"
	"github.com/mulligan/mulligan/internal/operate"
	"github.com/mulligan/mulligan/internal/viewer"
)

// waitingRetry is as much of one as a page shows.
type waitingRetry struct {
	ID       string    `json:"id"`
	Key      string    `json:"key"`
	Error    string    `json:"error"`
	Version  string    `json:"version"`
	Attempts int       `json:"attempts"`
	Due      time.Time `json:"retry_at"`
}

// waitingRetries is what one scan has found of a consumer's retries.
type waitingRetries struct {
	operate.Retries
	// Next are those that are due first.
	Next []waitingRetry
	// Versions counts the retries by the version that failed, for up to [maxGroups] of those.
	Versions map[string]int
}

// Cutoff is for a link: it leaves out the retries that fail after the scan.
func (r *waitingRetries) Cutoff() string { return r.Filter.Until.Format(time.RFC3339Nano) }

// Largest are the groups that a page shows.
func (r *waitingRetries) Largest() []deadletter.Group {
	return r.Groups[:min(len(r.Groups), maxGroups)]
}

func (r *waitingRetries) add(letter *deadletter.Letter, view *viewer.View, most int) {
	if letter.Build != "" && (len(r.Versions) < maxGroups || r.Versions[letter.Build] > 0) {
		r.Versions[letter.Build]++
	}
	at, _ := slices.BinarySearchFunc(r.Next, letter.RetryAt, func(other waitingRetry, due time.Time) int { return other.Due.Compare(due) })
	if at >= most {
		return
	}
	if view.Hides() {
		letter = view.Of(letter)
	}
	r.Next = slices.Insert(r.Next, at, waitingRetry{letter.ID, clip(80, string(letter.Key)), letter.Error, letter.Build, letter.Attempts, letter.RetryAt})
	r.Next = r.Next[:min(len(r.Next), most)]
}

func (q query) retryFilter() deadletter.Filter {
	until, _ := parseTime(q.Get("until")) // it has been parsed once
	return deadletter.Filter{Groups: q.values["group"], Builds: q.values["version"], Until: until}
}

func (c *consumer) withRetries(ctx context.Context, use func(*brokers.WaitingRetries) error) error {
	retries, err := c.Service.Client.Waiting(c.Name)
	if err != nil {
		return err
	}
	return c.retries.with(ctx, func() error { return use(retries) })
}

func scanRetries(ctx context.Context, q query) (*waitingRetries, error) {
	bounded, cancel := context.WithTimeout(ctx, scanTime)
	defer cancel()
	found, filter, view := &waitingRetries{Versions: map[string]int{}}, q.retryFilter(), q.searchView(ctx)
	filter.View = view
	observer := operate.Observer{Found: func(entries []deadletter.Entry) {
		for i := range entries {
			if filter.Match(&entries[i].Letter) {
				found.add(&entries[i].Letter, view, q.size)
			}
		}
	}}
	err := q.of.withRetries(bounded, func(retries *brokers.WaitingRetries) (err error) {
		found.Retries, err = operate.SelectRetries(bounded, operate.Observe(retries, observer), filter)
		found.Coverage.Shortfall = cmp.Or(found.Coverage.Shortfall, operate.HiddenByBacklog(retries.UnreadBacklog()))
		return err
	})
	switch {
	case errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil && found.Coverage.Scanned > 0:
		found.Coverage.Shortfall = "a scan stops after " + scanTime.String()
	case err != nil:
		return nil, &problem{http.StatusServiceUnavailable, "The waiting retries cannot be read", "They are still due at their times.", err}
	}
	return found, nil
}

func (h *Handler) waiting(w http.ResponseWriter, r *http.Request, q query) error {
	found, err := scanRetries(r.Context(), q)
	if err != nil {
		return err
	}
	return render(w, http.StatusOK, "waiting", struct {
		consumerFrame
		Found *waitingRetries
		// Hastened is set after a retry-now.
		Hastened bool
	}{h.consumerFrame(r.Context(), q, "waiting", snapshot{}), found, r.Form.Has("hastened")})
}

func (h *Handler) confirmRetryNow(w http.ResponseWriter, r *http.Request, q query) error {
	found, err := scanRetries(r.Context(), q)
	if err != nil {
		return err
	}
	if !found.MayExist() {
		return errRetriesGone
	}
	return render(w, http.StatusOK, "retrynow", struct {
		frame
		Q     query
		Found *waitingRetries
	}{h.frame(q, "Retry now"), q, found})
}

var errRetriesGone = newProblem(http.StatusConflict, "These retries no longer wait", "They have fallen due since you looked. Nothing was done.")

func (h *Handler) submitRetryNow(w http.ResponseWriter, r *http.Request, q query) error {
	if err := h.retryNow(r, q); err != nil {
		return err
	}
	return redirect(w, q.Tab("waiting", "hastened", "1"))
}

var errNoCutoff = badInput("The request does not say which retries were shown: list them again.")

func (h *Handler) retryNow(r *http.Request, q query) error {
	filter := q.retryFilter()
	if filter.Until.IsZero() {
		return errNoCutoff
	}
	subject, chosen := audit.Subject(filter), operate.Retries{Filter: filter}
	// The consumer may know a redacted group by another id.
	if len(filter.Groups) > 0 && q.of.Service.Viewer.Hides() {
		found, err := scanRetries(r.Context(), q)
		if err != nil {
			return err
		}
		if found.Coverage.Matched == 0 {
			return errRetriesGone
		}
		chosen = found.Retries
	}
	return h.steer(r, q, "retry-now", subject, func(ctx context.Context) error {
		return q.of.withRetries(ctx, func(retries *brokers.WaitingRetries) error { return retries.RetryNow(ctx, chosen.Order(ctx, retries)) })
	})
}
