package console

import (
	"context"
	"net/http"
	"strings"
	"time"
)

// pauseLengths are those that the form offers.
var pauseLengths = []time.Duration{15 * time.Minute, time.Hour, 4 * time.Hour, 24 * time.Hour}

func (h *Handler) pauseForm(w http.ResponseWriter, _ *http.Request, q query) error {
	return render(w, http.StatusOK, "pause", struct {
		frame
		Q       query
		Lengths []time.Duration
	}{h.frame("Pause"), q, pauseLengths})
}

func (h *Handler) pause(w http.ResponseWriter, r *http.Request, q query) error {
	length, err := time.ParseDuration(r.PostFormValue("for"))
	if err != nil {
		return badInput("Choose how long the pause lasts.")
	}
	reason := strings.TrimSpace(r.PostFormValue("reason"))
	err = h.steer(r, q, "pause", func(ctx context.Context) error {
		_, err := h.client.Pause(ctx, q.Consumer, length, h.userOf(r), reason)
		return err
	})
	if err != nil {
		return err
	}
	return redirect(w, q.Tab("waiting"))
}

func (h *Handler) resume(w http.ResponseWriter, r *http.Request, q query) error {
	err := h.steer(r, q, "resume", func(ctx context.Context) error { return h.client.Resume(ctx, q.Consumer) })
	if err != nil {
		return err
	}
	if q.Get("from") == "waiting" {
		return redirect(w, q.Tab("waiting"))
	}
	return redirect(w, q.Tab("groups"))
}

// steer gives the consumer an order, and logs whose it is.
func (h *Handler) steer(r *http.Request, q query, action string, order func(context.Context) error) error {
	defer h.stats[q.Consumer].invalidate()
	ctx, cancel := context.WithTimeout(r.Context(), 2*readTimeout)
	defer cancel()
	log := h.logger.With("action", action, "consumer", q.Consumer, "by", h.userOf(r))
	if err := order(ctx); err != nil {
		log.Warn("an order has failed", "error", err)
		return &problem{http.StatusConflict, "That was not wholly done", "No message is lost. Mend the cause, and try again.", err}
	}
	log.Info("an order has been given")
	return nil
}
