package operate_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/operate"
)

func TestEachEndingHasItsOutcome(t *testing.T) {
	fault := errors.New("connection reset")
	type result = deadletter.Result
	for name, c := range map[string]struct {
		result result
		err    error
		want   operate.Outcome
	}{
		"all sent":                     {result{Done: 10}, nil, operate.Done},
		"another change is under way":  {result{}, fmt.Errorf("change the queue: %w", deadletter.ErrBusy), operate.Busy},
		"a receipt of a failure":       {result{Done: 3, CameBack: 1}, &deadletter.CanaryError{CameBack: true}, operate.CameBack},
		"arrivals with no receipts":    {result{Done: 3}, &deadletter.CanaryError{CameBack: true}, operate.NewArrivals},
		"silence":                      {result{Done: 3}, &deadletter.CanaryError{}, operate.NoReceipt},
		"an interrupt":                 {result{Done: 3}, errors.Join(context.Canceled, fmt.Errorf("read: %w", context.Canceled)), operate.Interrupted},
		"an interrupt beside a fault":  {result{Done: 3}, errors.Join(context.Canceled, fault), operate.Failed},
		"a fault after the last":       {result{Done: 10}, fault, operate.Failed},
		"a fault after a skip":         {result{Done: 3, Skipped: 1}, fault, operate.Failed},
		"letters out of reach":         {result{Done: 7}, deadletter.ErrIncomplete, operate.Partial},
		"letters that cannot be sent":  {result{Done: 7, Skipped: 2}, deadletter.ErrUndeliverable, operate.Partial},
		"another consumer's letters":   {result{Done: 7, Skipped: 3}, errors.New("3 of the letters stay"), operate.Partial},
		"letters that had gone":        {result{Done: 7}, nil, operate.Partial},
		"an edit whose original stays": {result{Done: 9, Kept: 1}, nil, operate.EditUnconfirmed},
	} {
		assert.Equal(t, c.want, operate.Report{Total: 10, Result: c.result, Err: c.err}.Outcome(), name)
	}
}
