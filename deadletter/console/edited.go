package console

import (
	"context"
	"time"
)

// editView is another letter that an edit ties to the one on the page.
type editView struct {
	// Earlier is set if the other letter is the original.
	Earlier bool
	// By is empty where no archive noted it.
	By string
	At time.Time
	// Other is nil if that letter cannot be found.
	Other   *row
	Payload payloadView
}

// editsOf returns the original of letter, and its edit, where it has them.
func (h *Handler) editsOf(ctx context.Context, consumer string, letter row) (views []editView, err error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	original, edit, err := h.source.relatives(ctx, consumer, letter)
	if err != nil {
		return nil, err
	}
	if letter.EditOf != "" {
		view := viewOther(original)
		view.Earlier, view.At = true, letter.EditedAt
		if original != nil && original.Note != nil {
			view.By = original.Note.By
		}
		views = append(views, view)
	}
	if edit != nil {
		view := viewOther(edit)
		if view.At = edit.EditedAt; letter.Note != nil {
			view.By = letter.Note.By
		}
		views = append(views, view)
	}
	return views, nil
}

func viewOther(other *row) editView {
	if other == nil {
		return editView{}
	}
	return editView{Other: other, Payload: viewPayload(other.Payload)}
}
