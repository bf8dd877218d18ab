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
