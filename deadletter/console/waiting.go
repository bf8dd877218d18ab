package console

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/operate"
)

// waitingRetry is as much of one as a page shows.
type waitingRetry struct {
	ID, Key, Error, Version string
	Attempts                int
	Due                     time.Time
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

func (r *waitingRetries) add(letter *deadletter.Letter) {
	if letter.Build != "" && (len(r.Versions) < maxGroups || r.Versions[letter.Build] > 0) {
		r.Versions[letter.Build]++
	}
	at, _ := slices.BinarySearchFunc(r.Next, letter.RetryAt, func(other waitingRetry, due time.Time) int { return other.Due.Compare(due) })
	if at < pageSize {
		r.Next = slices.Insert(r.Next, at, waitingRetry{letter.ID, clip(80, string(letter.Key)), letter.Error, letter.Build, letter.Attempts, letter.RetryAt})
		r.Next = r.Next[:min(len(r.Next), pageSize)]
	}
}

func (q query) retryFilter() deadletter.Filter {
	return deadletter.Filter{Groups: q.values["group"], Builds: q.values["version"]}
}

func (h *Handler) withRetries(ctx context.Context, q query, use func(*brokers.WaitingRetries) error) error {
	retries, err := h.client.Waiting(q.Consumer)
	if err != nil {
		return err
	}
	return h.retries[q.Consumer].with(ctx, func() error { return use(retries) })
}

func (h *Handler) scanRetries(ctx context.Context, q query) (*waitingRetries, error) {
	bounded, cancel := context.WithTimeout(ctx, scanTime)
	defer cancel()
	found, filter := &waitingRetries{Versions: map[string]int{}}, q.retryFilter()
	observer := operate.Observer{Found: func(entries []deadletter.Entry) {
		for i := range entries {
			if filter.Match(&entries[i].Letter) {
				found.add(&entries[i].Letter)
			}
		}
	}}
	err := h.withRetries(bounded, q, func(retries *brokers.WaitingRetries) (err error) {
		found.Retries, err = operate.SelectRetries(bounded, operate.Observe(retries, observer), filter)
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
	found, err := h.scanRetries(r.Context(), q)
	if err != nil {
		return err
	}
	h.identify(r.Context(), q.Consumer)
	ctx, cancel := context.WithTimeout(r.Context(), summaryTimeout)
	defer cancel()
	return render(w, http.StatusOK, "waiting", struct {
		consumerFrame
		Found *waitingRetries
		// Hastened is set after a retry-now.
		Hastened bool
	}{h.consumerFrame(ctx, q, "waiting", snapshot{}, windowNamed("")), found, r.Form.Has("hastened")})
}

func (h *Handler) confirmRetryNow(w http.ResponseWriter, r *http.Request, q query) error {
	found, err := h.scanRetries(r.Context(), q)
	if err != nil {
		return err
	}
	if !found.MayExist() {
		return newProblem(http.StatusConflict, "These retries no longer wait", "They have fallen due since you looked. Nothing was done.")
	}
	return render(w, http.StatusOK, "retrynow", struct {
		frame
		Q     query
		Found *waitingRetries
	}{h.frame("Retry now"), q, found})
}

func (h *Handler) retryNow(w http.ResponseWriter, r *http.Request, q query) error {
	filter := q.retryFilter()
	filter.Until, _ = parseTime(q.Get("until")) // it has been parsed once
	if filter.Until.IsZero() {
		return badInput("The address does not say which retries were shown: open the list again.")
	}
	err := h.steer(r, q, "retry-now", func(ctx context.Context) error {
		return h.withRetries(ctx, q, func(retries *brokers.WaitingRetries) error { return retries.RetryNow(ctx, filter) })
	})
	if err != nil {
		return err
	}
	return redirect(w, q.Tab("waiting", "hastened", "1"))
}
