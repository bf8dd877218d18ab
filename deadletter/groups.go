package deadletter

import (
	"context"
	"time"
)

// Group is the letters whose errors share a [Record.Pattern].
type Group struct {
	// ID is for [Filter.Groups]. It is empty for the one group that takes the
	// letters which the 10,000 largest do not count.
	ID      string `json:"id"`
	Pattern string `json:"pattern"`
	Count   int    `json:"count"`
	// AtLeast is set where Count, First and Last may leave out some of the pattern's
	// letters, which the group with no id then counts. That takes over 250,000 patterns.
	AtLeast bool `json:"at_least,omitempty"`
	// First and Last are the earliest and the latest time of a last failure.
	First time.Time `json:"first,omitzero"`
	Last  time.Time `json:"last,omitzero"`
	// ExampleID and ExampleError are those of one of the letters.
	ExampleID    string `json:"example_id"`
	ExampleError string `json:"example_error"`
}

// Groups sorts the letters that match filter by cause, the largest group first.
func Groups(ctx context.Context, store Store, filter Filter) ([]Group, Coverage, error) {
	groups := tally{}
	coverage, err := Walk(ctx, store, filter, func(letter Letter) error {
		groups.add(&letter)
		return nil
	})
	return groups.sorted(), coverage, err
}
