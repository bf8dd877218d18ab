package deadletter

import (
	"context"
	"fmt"
	"slices"
)

const (
	// transformCanaries is the default for a redrive with a transform.
	transformCanaries = 5
	// mostEditsAtOnce is how many edits may be on their way while their originals wait for word of them.
	mostEditsAtOnce = 200
)

// withEdits gives each entry its new payload, if the redrive has any, and drops those that get none.
func (r *redrive) withEdits(ctx context.Context, entries []Entry) ([]Entry, error) {
	if r.Payload == nil && r.Transform == nil {
		return entries, nil
	}
	kept := entries[:0]
	for _, entry := range entries {
		payload := r.Payload
		if r.Transform != nil {
			var err error
			payload, err = r.Transform(ctx, &entry.Letter)
			if ctx.Err() != nil {
				return nil, context.Cause(ctx)
			}
			if err != nil {
				r.pipeline.skip(&entry.Letter, fmt.Errorf("%w: %w", ErrUndeliverable, err))
				r.Logger.Warn("a letter cannot be transformed, and stays", "id", entry.ID, "error", err)
				continue
			}
		}
		entry.Edit = &Letter{Message: Message{Payload: payload}}
		kept = append(kept, entry)
	}
	return kept, nil
}

// sendEdits is for originals of which the store keeps no copy. Each edit goes as a
// canary, and its original is removed only on the consumer's word that it has handled that.
func (r *redrive) sendEdits(ctx context.Context, originals []Entry) error {
	if r.SaveOriginals != nil {
		letters := make([]Letter, len(originals))
		for i := range originals {
			letters[i] = originals[i].Letter
		}
		if err := r.SaveOriginals(letters); err != nil {
			return fmt.Errorf("save the originals: %w", err)
		}
	}
	if r.watch == nil { // a single edit that asked for no canary
		if receipts, err := r.courier.Receipts(ctx, &originals[0].Letter); err == nil {
			r.watch = startCanaryWatch(ctx, r, receipts)
		} else {
			r.Logger.Warn("nothing will say whether the edit is handled", "cause", err)
		}
	}
	hasReceipts := r.watch != nil && !r.watch.noReceipts
	if hasReceipts {
		r.Canaries = max(r.Canaries, r.watch.canariesSent()+len(originals))
	}

	var sent []Entry
	err := r.sendStep(ctx, originals, func(confirmed []Entry) { sent = confirmed })
	if err == nil && hasReceipts {
		err = r.watch.awaitCanaries(ctx)
	}
	if err != nil && hasReceipts {
		r.watch.awaitStragglers(ctx)
	}
	// A duplicate was not sent itself, and has no id to be answered by.
	handled := slices.DeleteFunc(slices.Clone(sent), func(e Entry) bool { return !hasReceipts || err != nil && !r.watch.isHandled(e.Edit.ID) })
	r.pipeline.count(func(result *Result) { result.Kept += len(sent) - len(handled) })
	r.pipeline.remove(handled)
	return err
}
