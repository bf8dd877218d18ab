package deadletter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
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

// awaitsReceipt reports whether an original must stay until its edit is known to be handled. Under a transform
// that is so even where the store keeps a copy: a second run must start from the original, and not from its edit.
func (r *redrive) awaitsReceipt(original *Entry) bool {
	return original.Edit != nil && (!original.Retained || r.Transform != nil && !r.watch.noReceipts)
}

// sendEdits sends each edit as a canary, and removes its original only on the consumer's word that it has handled that.
func (r *redrive) sendEdits(ctx context.Context, originals []Entry) error {
	if err := r.saveOriginals(originals); err != nil {
		return err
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
	began := time.Now()
	err := r.sendStep(ctx, originals, func(confirmed []Entry) { sent = confirmed })
	if err == nil && hasReceipts {
		err = r.watch.awaitCanaries(ctx)
	}
	r.paceEdits(time.Since(began))
	if err != nil && hasReceipts && r.Transform != nil {
		r.watch.awaitStragglers()
	}
	// A duplicate was not sent itself, and has no id to be answered by.
	handled := slices.DeleteFunc(slices.Clone(sent), func(e Entry) bool { return !hasReceipts || err != nil && !r.watch.isHandled(e.Edit.ID) })
	r.pipeline.count(func(result *Result) { result.Kept += len(sent) - len(handled) })
	r.pipeline.remove(handled)
	return err
}

// paceEdits keeps about a second's work on its way, so that a stop has little to wait for.
func (r *redrive) paceEdits(took time.Duration) {
	if took < time.Second {
		r.editsAtOnce = min(2*r.editsAtOnce, mostEditsAtOnce)
	} else if took > 2*time.Second {
		r.editsAtOnce = max(r.editsAtOnce/2, transformCanaries)
	}
}

func (r *redrive) saveOriginals(originals []Entry) error {
	if r.SaveOriginals == nil || originals[0].Retained {
		return nil
	}
	letters := make([]Letter, len(originals))
	for i := range originals {
		letters[i] = originals[i].Letter
	}
	if err := r.SaveOriginals(letters); err != nil {
		return fmt.Errorf("save the originals: %w", err)
	}
	return nil
}

// withdrawFailedEdits follows a transform. Their originals have stayed, and with both a message would be sent twice.
func (r *redrive) withdrawFailedEdits(ctx context.Context) error {
	if r.Transform == nil || r.watch == nil {
		return nil
	}
	ids := r.watch.failedIDs()
	if len(ids) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stepTimeout)
	defer cancel()
	selection, err := Select(ctx, r.pipeline.selection.store, Filter{IDs: ids})
	if err == nil {
		p := newPipeline(selection, nil)
		_, err = p.finish(p.run(ctx, func(context.Context) error {
			for entries := range p.found {
				for i := range entries {
					entries[i].Withdrawn = true
				}
				p.remove(entries)
			}
			return nil
		}))
	}
	if err != nil {
		return errors.Join(fmt.Errorf("the edits %q have failed, and are dead letters beside their originals: purge them before you go on", ids), err)
	}
	return nil
}
