package console

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
)

const maxEditable = 1 << 20

type editPage struct {
	frame
	Q            query
	Ticket, Text string
	Hex, Canary  bool
	Problem      *problem
	// Doubt is set when Problem is one that the person may overrule.
	Doubt bool
}

// original returns the payload that is to be edited, as a page showed it.
func (h *Handler) original(r *http.Request, q query) ([]byte, error) {
	if err := q.checkFixed(); err != nil {
		return nil, err
	}
	item, _, err := h.get(r, q)
	// Invisible characters take up to twelve times their size in the editor.
	if err == nil && (len(item.Payload) > maxEditable || len(spellingOf(item.Payload).spell(item.Payload)) > 3*maxEditable) {
		err = refuse(http.StatusUnprocessableEntity, "This payload is too large to edit here",
			"The limit is %s. Download it, and send it with mulligan redrive --id ID --payload FILE.", byteSize(maxEditable))
	}
	return item.Payload, err
}

func (h *Handler) editor(w http.ResponseWriter, r *http.Request, q query) error {
	payload, err := h.original(r, q)
	if err != nil {
		return err
	}
	s := spellingOf(payload)
	return render(w, http.StatusOK, "edit", editPage{frame: h.frame("Edit"), Q: q, Ticket: rand.Text(), Text: s.spell(payload), Hex: s == inHex, Canary: true})
}

// submitEdit answers any refusal with the editor again, so that no typing is lost.
func (h *Handler) submitEdit(w http.ResponseWriter, r *http.Request, q query) error {
	page := editPage{Q: q, Ticket: rand.Text(), Text: r.PostFormValue("text")}
	err := h.begin(w, r, func() (order, error) {
		opts, err := redriveOptions(r)
		if err != nil {
			return order{}, err
		}
		page.Canary = opts.Canaries > 0
		before, err := h.original(r, q)
		if err != nil {
			return order{}, err
		}
		if !r.PostForm.Has("text") {
			return order{}, badInput("The form has no payload.")
		}
		s := spellingOf(before)
		page.Hex = s == inHex
		after, err := s.read(page.Text)
		if err == nil && !bytes.Equal(after, before) {
			if opts.Payload = after; !r.PostForm.Has("anyway") {
				err = doubt(before, after)
				page.Doubt = err != nil
			}
		}
		return order{redriving, q, opts}, err
	})
	if err == nil {
		return nil
	}
	page.frame, page.Problem = h.frame("Edit"), h.problemOf(r, err)
	return render(w, page.Problem.status, "edit", page)
}

// doubt questions an edit that is most likely a slip.
func doubt(before, after []byte) error {
	if len(after) == 0 {
		return refuse(http.StatusUnprocessableEntity, "The payload is now empty", "Nothing was sent.")
	}
	fault, broken := errors.AsType[*json.SyntaxError](json.Unmarshal(after, new(json.RawMessage)))
	if broken && json.Valid(before) {
		line := 1 + bytes.Count(after[:fault.Offset], []byte("\n"))
		return refuse(http.StatusUnprocessableEntity, "The payload is no longer JSON", "Line %d: %v. Nothing was sent.", line, fault)
	}
	return nil
}
