package deadletter

import (
	"context"
	"errors"
	"fmt"
	"io"
)

// Coverage says how much of a store a scan has seen.
type Coverage struct {
	// Size is about how many letters the store held.
	Size    int `json:"size"`
	Scanned int `json:"scanned"`
	Matched int `json:"matched"`
	// Shortfall says why letters were out of reach, and is empty if none were.
	// A scan that ends at its filter's limit, or finds all its ids, has no shortfall.
	Shortfall string `json:"shortfall,omitempty"`
}

// Err wraps [ErrIncomplete] if letters were out of reach, and is otherwise nil.
func (c Coverage) Err() error {
	if c.Shortfall == "" {
		return nil
	}
	return fmt.Errorf("%w: %s", ErrIncomplete, c.Shortfall)
}

// Walk calls visit for each letter that matches filter, and changes nothing.
// It stops at visit's first error, and returns it.
func Walk(ctx context.Context, store Store, filter Filter, visit func(Letter) error) (coverage Coverage, err error) {
	cursor, err := search(ctx, store, ReadOnly, filter)
	if err != nil {
		return Coverage{}, err
	}
	defer func() {
		coverage.Size = max(coverage.Size, coverage.Scanned)
		err = errors.Join(err, closeCursor(ctx, cursor))
	}()

	coverage.Size = cursor.Size()
	unseen := make(map[string]bool, len(filter.IDs))
	for _, id := range filter.IDs {
		unseen[id] = true
	}
	for {
		entries, err := cursor.Next(ctx)
		if errors.Is(err, io.EOF) {
			if len(filter.IDs) == 0 || len(unseen) > 0 {
				coverage.Shortfall = cursor.Shortfall()
			}
			if skipper, ok := cursor.(interface{ Skipped() int }); ok {
				coverage.Scanned += skipper.Skipped()
			}
			if cursor.Shortfall() == "" {
				coverage.Size = coverage.Scanned // the store's figure may have been an estimate
			}
			return coverage, nil
		}
		if err != nil {
			return coverage, err
		}
		for i := range entries {
			coverage.Scanned++
			if !filter.Match(&entries[i].Letter) {
				continue
			}
			coverage.Matched++
			delete(unseen, entries[i].ID)
			err := visit(entries[i].Letter)
			if err != nil || coverage.Matched == filter.Limit {
				return coverage, err
			}
		}
	}
}
