package deadletter

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"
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

// Purge deletes the selected letters for good. progress, which may be nil, is
// called as they go. If ctx ends, the letters that are left stay.
func Purge(ctx context.Context, selection *Selection, progress func(Result)) (Result, error) {
	return sweep(ctx, selection, progress, func(ctx context.Context, s *sweeper) error {
		for entries := range s.found {
			if ctx.Err() != nil {
				break
			}
			s.remove(entries)
		}
		return nil
	})
}

// Transfer adds the selected letters to another store, and removes each only once
// that store has it. A fault may leave a letter in both.
func Transfer(ctx context.Context, selection *Selection, to Store) (Result, error) {
	return sweep(ctx, selection, nil, func(ctx context.Context, s *sweeper) error {
		for entries := range s.found {
			letters := make([]Letter, len(entries))
			for i := range entries {
				letters[i] = entries[i].Named()
			}
			if err := to.Add(ctx, letters); err != nil {
				return err
			}
			s.remove(entries)
		}
		return nil
	})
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
}

// sweep runs act, which must pass each entry from found to remove, count it as
// skipped, or return. However it ends, what was passed to remove is removed.
func sweep(ctx context.Context, selection *Selection, progress func(Result), act func(context.Context, *sweeper) error) (Result, error) {
	s := &sweeper{selection: selection, found: make(chan []Entry, 1), finished: make(chan []Entry, 2), closed: make(chan struct{}, 1), progress: progress}
	s.result.Selected = selection.Coverage.Matched
	if err := selection.begin(ctx); err != nil {
		return s.result, err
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
		if err := act(live, s); err != nil {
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
	return s.result, errors.Join(err, selection.Close(ctx))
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

func (s *sweeper) count(change func(*Result)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.result)
	if s.progress != nil {
		s.progress(s.result)
	}
	select {
	case s.closed <- struct{}{}:
	default:
	}
}
