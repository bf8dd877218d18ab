package console

import (
	"context"
	"errors"
	"mime"
	"net/http"

	"github.com/mulligan/mulligan/deadletter"
)

func (h *Handler) export(w http.ResponseWriter, r *http.Request, q query) error {
	found, err := h.shownLetters(r.Context(), q)
	if err != nil {
		return err
	}
	store, err := h.backend.shown(r.Context(), q)
	if err != nil {
		return err
	}
	file := &download{w: w, name: q.Consumer + "-dead-letters.jsonl", kind: "application/jsonl"}
	if found.Scan != nil && found.Scan.Shortfall != "" && !q.named() {
		file.name = q.Consumer + "-dead-letters-incomplete.jsonl"
	}
	_, err = deadletter.Export(r.Context(), store, deadletter.Filter{}, file)
	switch {
	case err != nil && file.begun:
		if !errors.Is(r.Context().Err(), context.Canceled) {
			h.logger.Error("an export was cut short", "consumer", q.Consumer, "error", err)
		}
		// Only a broken connection keeps a part of the file from passing for all of it.
		panic(http.ErrAbortHandler)
	case err == nil && !file.begun:
		return errOutdated
	}
	return err
}

// download sends its headers with its first bytes, so that an early error can still be a page.
type download struct {
	w          http.ResponseWriter
	name, kind string
	begun      bool
}

func (d *download) Write(data []byte) (int, error) {
	if !d.begun {
		d.w.Header().Set("Content-Type", d.kind)
		d.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": d.name}))
		d.begun = true
	}
	return d.w.Write(data)
}
