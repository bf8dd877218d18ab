package brokers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/control"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/wait"
)

const (
	// A retry that is sent back before its consumer has the note goes to wait again, so there are several passes.
	returnPasses, returnGap = 4, 500 * time.Millisecond
)

// RetryNow makes due the retries that match filter and have failed before its Until, which
// is now if it is zero. Each keeps its count, and is handled once. The order stands for those
// that cannot be reached yet, such as a stopped consumer's. filter may have no Limit and no Reasons.
func (w *WaitingRetries) RetryNow(ctx context.Context, filter deadletter.Filter) error {
	if filter.Limit > 0 || len(filter.Reasons) > 0 {
		return errors.New("retry now: the filter can have no Limit and no Reasons: choose by id, group, error, key or time")
	}
	if filter.Until.IsZero() {
		filter.Until = time.Now().UTC()
	}
	cursor, err := w.scan(ctx, deadletter.Removing)
	if err != nil {
		return err
	}
	mustReturn := slices.ContainsFunc(cursor.parts, func(part waitingPart) bool { return part.returner() != nil })
	if err := cursor.Close(ctx); err != nil {
		return err
	}
	if err := w.order(ctx, filter); err != nil {
		return fmt.Errorf("retry now for consumer %s: %w", w.owner.route.Consumer, err)
	}
	if !mustReturn {
		return nil
	}
	return w.returnAll(ctx, filter)
}

func (w *WaitingRetries) order(ctx context.Context, filter deadletter.Filter) error {
	if err := w.client.deadLettersOf(w.owner).provision(ctx); err != nil {
		return err
	}
	held, err := w.holds(ctx)
	if err != nil {
		return err
	}
	existing, err := w.client.readNotes(ctx, w.owner)
	if err != nil {
		return err
	}
	notes, err := control.ToRetry(filter, held, existing.Values, time.Now())
	if err != nil {
		return err
	}
	return w.client.writeNotes(ctx, w.owner.route.Consumer, notes)
}

// holds reads nothing for a consumer that holds no message in its place.
func (w *WaitingRetries) holds(ctx context.Context) (held control.Holds, _ error) {
	if w.owner.route.Ordering != OrderStrict {
		return nil, nil
	}
	_, err := deadletter.Walk(ctx, w, deadletter.Filter{Error: control.HeldError}, func(letter deadletter.Letter) error {
		held.Add(&letter)
		return nil
	})
	return held, err
}

// returnAll sends matching retries back until a pass finds none.
func (w *WaitingRetries) returnAll(ctx context.Context, filter deadletter.Filter) error {
	gap := returnGap
	if w.owner.old != nil {
		gap = 4 * time.Second // the notes may be on a broker that is polled for them
	}
	var returned int
	for range returnPasses {
		if !wait.Sleep(ctx, gap) {
			return ctx.Err()
		}
		var err error
		if returned, err = w.returnMatching(ctx, filter); err != nil || returned == 0 {
			return err
		}
	}
	return fmt.Errorf("%w: %d of the retries keep going back to wait, so a process of consumer %s does not read its control notes: upgrade it, or see its log",
		deadletter.ErrIncomplete, returned, w.owner.route.Consumer)
}

func (w *WaitingRetries) returnMatching(ctx context.Context, filter deadletter.Filter) (returned int, err error) {
	cursor, err := w.scan(ctx, deadletter.Removing)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, cursor.Close(context.WithoutCancel(ctx))) }()
	for _, part := range cursor.parts {
		for returner := part.returner(); returner != nil; {
			found, err := part.Next(ctx)
			if errors.Is(err, io.EOF) {
				break
			}
			var handles []string
			for i := range found {
				if letter := part.letterOf(&found[i]); filter.Match(&letter) {
					handles = append(handles, found[i].Handle)
				}
			}
			if err := errors.Join(err, returner.Return(ctx, handles)); err != nil {
				return returned, err
			}
			returned += len(handles)
		}
	}
	return returned, nil
}

func (p waitingPart) returner() driver.Returner {
	returner, _ := p.Cursor.(driver.Returner)
	return returner
}
