package deadletter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/mulligan/mulligan/internal/wait"
)

// Result is the count of a [Redrive] or a [Purge]. It is valid beside an error too.
type Result struct {
	// Selected is the size of the selection.
	Selected int `json:"selected"`
	// Done counts the letters that have left the store.
	Done int `json:"done"`
	// Skipped counts the letters that stay because they could not be sent, or are
	// another consumer's.
	Skipped int `json:"skipped"`
	// Kept counts the originals that stay although their edits were sent, because
	// those are not known to have been handled.
	Kept int `json:"kept,omitempty"`
	// CameBack counts the letters that were sent and then heard to have failed again.
	CameBack int `json:"came_back,omitempty"`
	// Shortfall says why letters were out of reach, and is empty if none were.
	Shortfall string `json:"shortfall,omitempty"`
}

// stepTimeout bounds a write that goes on after an interrupt.
const stepTimeout = time.Minute

// pipeline is one removing scan of a selection. Reading, acting and removing
// each have a goroutine, so that none waits for another's round trip.
type pipeline struct {
	selection *Selection
	cursor    Cursor
	// found leads from reading to acting, and toRemove from there to removing.
	found, toRemove chan []Entry
	// counted is signalled whenever entries have been removed or skipped.
	counted chan struct{}

	mu       sync.Mutex
	result   Result
	progress func(Result)
	// firstSkip says why the first letter that was skipped stays.
	firstSkip error
	// missing counts the selected letters that were gone when their turn came.
	missing int
}

func newPipeline(selection *Selection, progress func(Result)) *pipeline {
	return &pipeline{
		selection: selection, found: make(chan []Entry, 1), toRemove: make(chan []Entry, 2), counted: make(chan struct{}, 1), progress: progress,
		result: Result{Selected: selection.Coverage.Matched, Shortfall: selection.Coverage.Shortfall},
	}
}

// run runs act, which must pass each entry from found to remove or skip, or
// return. However it ends, what was passed to remove is removed.
func (p *pipeline) run(ctx context.Context, act func(context.Context) error) error {
	selection := p.selection
	if selection.allTaken() && !selection.used {
		return selection.Close(ctx)
	}
	if err := selection.openCursor(ctx); err != nil {
		return err
	}
	p.cursor = selection.cursor

	live, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var stages sync.WaitGroup
	stages.Go(func() {
		defer close(p.found)
		if err := p.read(live); err != nil {
			stop(err)
		}
	})
	stages.Go(func() {
		defer close(p.toRemove)
		if err := act(live); err != nil {
			stop(err)
		}
	})
	var removeErr error
	for entries := range p.toRemove {
		if err := p.removeNow(ctx, entries); err != nil {
			removeErr = fmt.Errorf("remove letters (any that were sent may now be in two places): %w", err)
			stop(removeErr)
		}
	}
	stages.Wait()

	err := context.Cause(live)
	if !errors.Is(err, removeErr) {
		err = errors.Join(err, removeErr)
	}
	return errors.Join(err, selection.Close(ctx))
}

// finish returns failure or, after a pipeline that ran to its end, an error for
// the letters that it has left or missed.
func (p *pipeline) finish(failure error) (Result, error) {
	if failure != nil {
		return p.result, failure
	}
	missed := cmp.Or(Coverage{Shortfall: p.result.Shortfall}.Err(), p.selection.Err())
	if missed == nil && p.missing > 0 {
		missed = fmt.Errorf("%w: %d of those selected could not be found again, as after another change or their expiry", ErrIncomplete, p.missing)
	}
	if p.result.Skipped == 0 {
		return p.result, missed
	}
	return p.result, errors.Join(fmt.Errorf("%d of the letters stay; the first: %w", p.result.Skipped, p.firstSkip), missed)
}

// removeNow ignores an interrupt: a letter that was sent and stays is sent twice.
func (p *pipeline) removeNow(ctx context.Context, entries []Entry) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stepTimeout)
	defer cancel()
	if err := p.cursor.Remove(ctx, entries); err != nil {
		return err
	}
	p.count(func(r *Result) { r.Done += len(entries) })
	return nil
}

func (p *pipeline) read(ctx context.Context) error {
	for found, doneAtLastEnd := 0, 0; !p.selection.allTaken(); {
		entries, err := p.cursor.Next(ctx)
		if errors.Is(err, io.EOF) {
			shortfall := p.cursor.Shortfall()
			if shortfall == "" {
				p.reachedEnd(found)
				return nil
			}
			// Each letter that is removed may uncover another.
			done := p.awaitCounted(ctx, found).Done
			if done > doneAtLastEnd {
				doneAtLastEnd = done
				continue
			}
			p.count(func(r *Result) { r.Shortfall = shortfall })
			return nil
		}
		if err != nil {
			return err
		}
		entries = slices.DeleteFunc(entries, func(e Entry) bool { return !p.selection.take(&e.Letter) })
		found += len(entries)
		select {
		case p.found <- entries:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// reachedEnd notes that the scan has seen every letter, of which found were selected.
func (p *pipeline) reachedEnd(found int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.selection.unread {
		p.result.Selected = found // the first figure was an estimate
	}
	p.missing = p.result.Selected - found
}

// awaitCounted waits until count entries have been removed or skipped, or ctx ends.
func (p *pipeline) awaitCounted(ctx context.Context, count int) Result {
	for {
		p.mu.Lock()
		result := p.result
		p.mu.Unlock()
		if result.Done+result.Skipped+result.Kept >= count || ctx.Err() != nil {
			return result
		}
		select {
		case <-p.counted:
		case <-ctx.Done():
		}
	}
}

func (p *pipeline) remove(entries []Entry) {
	if len(entries) > 0 {
		p.toRemove <- entries
	}
}

// skip leaves a letter in the store, and reports whether it is the first.
func (p *pipeline) skip(letter *Letter, why error) (first bool) {
	first = p.firstSkip == nil
	if first {
		p.firstSkip = fmt.Errorf("letter %s %w", letter.ID, why)
	}
	p.count(func(result *Result) { result.Skipped++ })
	return first
}

func (p *pipeline) count(change func(*Result)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(&p.result)
	if p.progress != nil {
		p.progress(p.result)
	}
	wait.Signal(p.counted)
}
