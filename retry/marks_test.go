package retry_test

import (
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"
	backoffv5 "github.com/cenkalti/backoff/v5"
	"github.com/stretchr/testify/assert"

	"github.com/mulligan/mulligan/retry"
)

func TestMarksSurviveWrapping(t *testing.T) {
	for name, wrap := range map[string]func(error) error{
		"bare":    func(err error) error { return err },
		"wrapped": func(err error) error { return fmt.Errorf("a: %w", fmt.Errorf("b: %w", err)) },
		"joined":  func(err error) error { return errors.Join(io.EOF, err) },
	} {
		assert.False(t, retry.IsPermanent(wrap(errBoom)), name)
		assert.True(t, retry.IsPermanent(wrap(retry.Permanent(errBoom))), name)
		assert.True(t, retry.IsPermanent(wrap(backoff.Permanent(errBoom))), name)
		assert.True(t, retry.IsPermanent(wrap(backoffv5.Permanent(errBoom))), name)
		assert.Equal(t, time.Hour, steady().Decide(1, wrap(backoffv5.RetryAfter(3600))).Delay, name)
		assert.Equal(t, time.Hour, steady().Decide(1, wrap(retry.After(errBoom, time.Hour))).Delay, name)
	}
}

func TestMarksKeepTheErrorAndItsText(t *testing.T) {
	for _, err := range []error{retry.Permanent(errBoom), retry.After(errBoom, time.Second)} {
		assert.ErrorIs(t, err, errBoom)
		assert.EqualError(t, err, "boom")
	}
}

func TestMarkingNilGivesNil(t *testing.T) {
	assert.NoError(t, retry.Permanent(nil))
	assert.NoError(t, retry.After(nil, time.Second))
}

func TestPermanentIfMarksOnlyItsTargets(t *testing.T) {
	classifier := retry.PermanentIf(io.EOF, io.ErrClosedPipe)
	assert.True(t, retry.IsPermanent(classifier.Classify(fmt.Errorf("write: %w", io.ErrClosedPipe))))
	assert.Same(t, errBoom, classifier.Classify(errBoom))
}

func TestAClassifierLeavesSuccessesAndMarkedErrorsAlone(t *testing.T) {
	condemn := retry.Classifier(func(error) error { return retry.Permanent(io.EOF) })
	marked := retry.After(errBoom, time.Second)
	assert.Same(t, marked, condemn.Classify(marked))
	assert.NoError(t, condemn.Classify(nil))
}

func TestAClassifierCannotTurnAFailureIntoASuccess(t *testing.T) {
	assert.Same(t, errBoom, retry.Classifier(func(error) error { return nil }).Classify(errBoom))
}

func TestAttemptStartsAtOneAndTheInnermostWins(t *testing.T) {
	assert.Equal(t, 1, retry.Attempt(t.Context()))
	third := retry.WithAttempt(t.Context(), 3)
	assert.Equal(t, 3, retry.Attempt(third))
	assert.Equal(t, 1, retry.Attempt(retry.WithAttempt(third, 1)))
}

func TestTheOutermostOfDiscardDeferAndPermanentStands(t *testing.T) {
	cause := errors.New("cause")
	discard, later := retry.Discard(cause), retry.Defer(cause, time.Minute)
	for name, c := range map[string]struct {
		err                 error
		discarded, deferred bool
	}{
		"no mark":                    {err: cause},
		"a wrapped discard":          {err: fmt.Errorf("ship: %w", discard), discarded: true},
		"a wrapped deferral":         {err: fmt.Errorf("ship: %w", later), deferred: true},
		"a discard of a permanent":   {err: retry.Discard(retry.Permanent(cause)), discarded: true},
		"a deferral of a permanent":  {err: retry.Defer(retry.Permanent(cause), time.Minute), deferred: true},
		"a permanent discard":        {err: retry.Permanent(discard)},
		"a deferral of a discard":    {err: retry.Defer(discard, time.Minute), deferred: true},
		"a discard beside a failure": {err: errors.Join(discard, cause)},
		"a failure beside a discard": {err: fmt.Errorf("%w, and %w", cause, discard)},
		"two discards":               {err: errors.Join(discard, discard), discarded: true},
		"a discard and a deferral":   {err: errors.Join(discard, later, discard), deferred: true},
	} {
		delay, deferred := retry.DeferredFor(c.err)
		assert.Equal(t, c.discarded, retry.IsDiscarded(c.err), name)
		assert.Equal(t, c.deferred, deferred, name)
		assert.Equal(t, c.deferred, delay == time.Minute, name)
		assert.ErrorIs(t, c.err, cause, name)
	}
}

func TestAMarkOnNoErrorIsNoError(t *testing.T) {
	assert.NoError(t, retry.Discard(nil))
	assert.NoError(t, retry.Defer(nil, time.Second))
	assert.NoError(t, retry.Using("partner", nil))
}

func TestAClassifierLeavesEveryMarkAlone(t *testing.T) {
	cause := errors.New("cause")
	for _, marked := range []error{retry.Discard(cause), retry.Defer(cause, 0), retry.Using("partner", cause)} {
		assert.Same(t, marked, retry.PermanentIf(cause).Classify(marked))
	}
}
