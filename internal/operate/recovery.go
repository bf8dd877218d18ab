package operate

import (
	"cmp"
	"context"
	"fmt"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/deadletter"
)

// PlanRecovery defaults to the config's max_rounds. It refuses a paused consumer, whose
// canaries would go unanswered, with an error that wraps [brokers.ErrPaused].
func PlanRecovery(ctx context.Context, client *brokers.Client, consumer string, store deadletter.Store, opts deadletter.RecoverOptions) (*deadletter.Recovery, error) {
	queue, err := client.DeadLetters(consumer)
	if err != nil {
		return nil, err
	}
	opts.MaxRounds = cmp.Or(opts.MaxRounds, queue.MaxRounds())
	// If it cannot be learnt, the canaries will tell.
	if pause, _ := client.Paused(ctx, consumer); pause != nil {
		return nil, fmt.Errorf("consumer %s is %w, and would answer no canary: resume it first", consumer, brokers.ErrPaused)
	}
	return deadletter.PlanRecovery(ctx, store, opts)
}
