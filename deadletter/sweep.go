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
	// Kept is 1 if an edit was sent and its original stays, because the edit is not
	// known to have been handled.
	Kept int `json:"kept,omitempty"`
	// CameBack counts the letters that were sent and then heard to have failed again.
	CameBack int `json:"came_back,omitempty"`
	// Shortfall says why letters were out of reach, and is empty if none were.
	Shortfall string `json:"shortfall,omitempty"`
}

// stepTimeout bounds a write that goes on after an interrupt.
const stepTimeout = time.Minute

// sweeper is one removing pass over a selection. Reading, acting and removing
// each have a goroutine, so that none waits for another's round trip.
type sweeper struct {
	selection       *Selection
	cursor          Cursor
	found, finished chan []Entry
	// closed is signalled whenever entries have been removed or skipped.
	closed chan struct{}

	mu       sync.Mutex
	result   Result
	progress func(Result)
	// firstSkip says why the first letter that was skipped stays.
	firstSkip error
	// unfound counts the selected letters that were gone when their turn came.
	unfound int
}

func newSweeper(selection *Selection, progress func(Result)) *sweeper {
	return &sweeper{
		selection: selection, found: make(chan []Entry, 1), finished: make(chan []Entry, 2), closed: make(chan struct{}, 1), progress: progress,
		result: Result{Selected: selection.Coverage.Matched, Shortfall: selection.Coverage.Shortfall},
	}
}

// sweep runs act, which must pass each entry from found to remove or skip, or
// return. However it ends, what was passed to remove is removed.
func (s *sweeper) sweep(ctx context.Context, act func(context.Context) error) error {
	selection := s.selection
	if selection.allTaken() && !selection.spent {
		return selection.Close(ctx)
	}
	if err := selection.begin(ctx); err != nil {
		return err
	}
	s.cursor = selection.cursor

	live, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var stages sync.WaitGroup
	stages.Go(func() {
		defer close(s.found)
		if err := s.read(live); err != nil {
			stop(err)
		}
	})
	stages.Go(func() {
		defer close(s.finished)
		if err := act(live); err != nil {
			stop(err)
		}
	})
	var unremoved error
	for entries := range s.finished {
		if err := s.removeNow(ctx, entries); err != nil {
			unremoved = fmt.Errorf("remove letters (any that were sent may now be in two places): %w", err)
			stop(unremoved)
		}
	}
	stages.Wait()

	err := context.Cause(live)
	if !errors.Is(err, unremoved) {
		err = errors.Join(err, unremoved)
	}
	return errors.Join(err, selection.Close(ctx))
}

// conclude returns failure or, after a sweep that ran to its end, an error for
// the letters that it has left or missed.
func (s *sweeper) conclude(failure error) (Result, error) {
	if failure != nil {
		return s.result, failure
	}
	missed := cmp.Or(Coverage{Shortfall: s.result.Shortfall}.Err(), s.selection.Err())
	if missed == nil && s.unfound > 0 {
		missed = fmt.Errorf("%w: %d of those selected could not be found again, as after another change or their expiry", ErrIncomplete, s.unfound)
	}
	if s.result.Skipped == 0 {
		return s.result, missed
	}
	return s.result, errors.Join(fmt.Errorf("%d of the letters stay; the first: %w", s.result.Skipped, s.firstSkip), missed)
}

// removeNow ignores an interrupt: a letter that was sent and stays is sent twice.
func (s *sweeper) removeNow(ctx context.Context, entries []Entry) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stepTimeout)
	defer cancel()
	if err := s.cursor.Remove(ctx, entries); err != nil {
		return err
	}
	s.count(func(r *Result) { r.Done += len(entries) })
	return nil
}

func (s *sweeper) read(ctx context.Context) error {
	for found, doneAtLastEnd := 0, 0; !s.selection.allTaken(); {
		entries, err := s.cursor.Next(ctx)
		if errors.Is(err, io.EOF) {
			shortfall := s.cursor.Shortfall()
			if shortfall == "" {
				s.reachedEnd(found)
				return nil
			}
			// Each letter that is removed may uncover another.
			if done := s.awaitClosed(ctx, found).Done; done > doneAtLastEnd {
				doneAtLastEnd = done
				continue
			}
			s.count(func(r *Result) { r.Shortfall = shortfall })
			return nil
		}
		if err != nil {
			return err
		}
		entries = slices.DeleteFunc(entries, func(e Entry) bool { return !s.selection.take(&e.Letter) })
		found += len(entries)
		select {
		case s.found <- entries:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// reachedEnd notes that the pass has seen every letter, of which found were selected.
func (s *sweeper) reachedEnd(found int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.selection.members == nil {
		s.result.Selected = found // the store's size may have been an estimate
	}
	s.unfound = s.result.Selected - found
}

// awaitClosed waits until count entries have been removed or skipped, or ctx ends.
func (s *sweeper) awaitClosed(ctx context.Context, count int) Result {
	for {
		s.mu.Lock()
		result := s.result
		s.mu.Unlock()
		if result.Done+result.Skipped >= count || ctx.Err() != nil {
			return result
		}
		select {
		case <-s.closed:
		case <-ctx.Done():
		}
	}
}

func (s *sweeper) remove(entries []Entry) {
	if len(entries) > 0 {
		s.finished <- entries
	}
}

// skip leaves a letter in the store, and reports whether it is the first.
func (s *sweeper) skip(letter *Letter, why error) (first bool) {
	if first = s.firstSkip == nil; first {
		s.firstSkip = fmt.Errorf("letter %s %w", letter.ID, why)
	}
	s.count(func(result *Result) { result.Skipped++ })
	return first
}

func (s *sweeper) count(change func(*Result)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.result)
	if s.progress != nil {
		s.progress(s.result)
	}
	wait.Signal(s.closed)
}
