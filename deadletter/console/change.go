package console

import (
	"cmp"
	"context"
	"crypto/rand"
	"math"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/archive"
)

const defaultCanaries = 3

// verb is a kind of change, in the forms that pages need.
type verb struct {
	Path, Do, Doing, Done string
	resolution            archive.Resolution
}

var (
	redriving = verb{"redrive", "Redrive", "Redriving", "redriven", archive.Redriven}
	deleting  = verb{"delete", "Delete", "Deleting", "deleted", archive.Purged}
)

// order is a change that a person has confirmed.
type order struct {
	verb    verb
	letters query
	redrive deadletter.RedriveOptions
}

// look returns the letters that q fixes and that are still there.
func (h *Handler) look(r *http.Request, q query) (listing, error) {
	if err := q.checkFixed(); err != nil {
		return listing{}, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), readTimeout)
	defer cancel()
	found, err := h.source.list(ctx, q)
	if err == nil && len(found.Rows) == 0 {
		err = errOutdated
	}
	return found, err
}

func (h *Handler) confirm(v verb) func(http.ResponseWriter, *http.Request, query) error {
	const examples = 5
	return func(w http.ResponseWriter, r *http.Request, q query) error {
		found, err := h.look(r, q)
		if err != nil {
			return err
		}
		about := subjectOf(q, found)
		found.Rows = found.Rows[:min(len(found.Rows), examples)]
		return render(w, http.StatusOK, "confirm", struct {
			frame
			Q              query
			Verb           verb
			Found          listing
			Subject        subject
			Ticket         string
			Canaries, More int
		}{h.frame(v.Do), q, v, found, about, rand.Text(), min(defaultCanaries, found.Count), found.Count - len(found.Rows)})
	}
}

func (h *Handler) submit(v verb) func(http.ResponseWriter, *http.Request, query) error {
	return func(w http.ResponseWriter, r *http.Request, q query) error {
		return h.begin(w, r, func() (order, error) {
			opts, err := redriveOptions(r)
			return order{v, q, opts}, err
		})
	}
}

func redriveOptions(r *http.Request) (opts deadletter.RedriveOptions, err error) {
	opts.Canaries = defaultCanaries
	if text := strings.TrimSpace(r.PostFormValue("canaries")); text != "" {
		if opts.Canaries, err = strconv.Atoi(text); err != nil || opts.Canaries < 0 {
			return opts, badInput("Give the canaries as a whole number, or 0 for none.")
		}
	}
	if text := strings.TrimSpace(r.PostFormValue("rate")); text != "" {
		if opts.Rate, err = strconv.ParseFloat(text, 64); err != nil || opts.Rate <= 0 || math.IsNaN(opts.Rate) || math.IsInf(opts.Rate, 0) {
			return opts, badInput("Give the letters a second as a number above 0, such as 200 or 0.5, or leave it empty.")
		}
	}
	return opts, nil
}

var ticketForm = regexp.MustCompile(`^[A-Z2-7]{26,64}$`)

// begin starts the change in a form, unless its ticket has started one already.
// Either way it leads to that change's page.
func (h *Handler) begin(w http.ResponseWriter, r *http.Request, read func() (order, error)) error {
	ticket := r.PostFormValue("ticket")
	if !ticketForm.MatchString(ticket) {
		return badInput("The form has no ticket: start again from the list.")
	}
	// The first of two submits may resolve the letters while the second reads them.
	if err := h.start(r, ticket, read); err != nil && h.runs.find(ticket) == nil {
		return err
	}
	return redirect(w, "run?id="+ticket)
}

func (h *Handler) start(r *http.Request, ticket string, read func() (order, error)) error {
	o, err := read()
	if err != nil {
		return err
	}
	found, err := h.look(r, o.letters)
	if err != nil {
		return err
	}
	run := newRun(ticket, o, cmp.Or(h.user(r), "console"), found)
	return h.runs.start(h.crew, run, func(ctx context.Context) error {
		defer h.depths[run.Consumer].forget()
		log := h.logger.With("action", o.verb.Path, "consumer", run.Consumer, "by", run.By)
		log.Info("a change has begun", "letters", found.Count)
		err := h.source.change(ctx, o.letters, archive.Note{Resolution: o.verb.resolution, By: run.By}, func(store deadletter.Store) error {
			return h.carryOut(ctx, o, store, run)
		})
		if err != nil {
			log = log.With("error", err)
		}
		log.Info("a change has ended", "done", run.state().Result.Done)
		return err
	})
}

func (h *Handler) carryOut(ctx context.Context, o order, store deadletter.Store, run *run) error {
	selection, err := selectFor(ctx, o, store)
	if err != nil {
		return err
	}
	// An edit waits for its turn only as it is sent, and says so by its progress.
	run.update(func() { run.Underway = o.redrive.Payload == nil })
	var result deadletter.Result
	if o.verb == deleting {
		result, err = deadletter.Purge(ctx, selection, run.progress)
	} else {
		o.redrive.Progress, o.redrive.Logger = run.progress, run.logger()
		result, err = deadletter.Redrive(ctx, selection, h.queues[o.letters.Consumer], o.redrive)
	}
	run.progress(result)
	return err
}

func selectFor(ctx context.Context, o order, store deadletter.Store) (*deadletter.Selection, error) {
	if o.redrive.Payload == nil {
		return deadletter.SelectAll(ctx, store)
	}
	selection, err := deadletter.Select(ctx, store, deadletter.Filter{Limit: 1})
	if err == nil && selection.Coverage.Matched == 0 {
		err = cmp.Or(selection.Coverage.Err(), errOutdated)
	}
	return selection, err
}
