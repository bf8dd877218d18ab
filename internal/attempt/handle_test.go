package attempt_test

import (
	"context"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"

	"github.com/mulligan/mulligan/internal/attempt"
	"github.com/mulligan/mulligan/retry"
)

func TestTheHandleIsFoundThroughDerivedContexts(t *testing.T) {
	assert.Nil(t, attempt.From(t.Context()))
	handle := &attempt.Handle{Context: retry.WithAttempt(t.Context(), 3)}
	derived := context.WithoutCancel(handle)
	assert.Same(t, handle, attempt.From(derived))
	assert.Equal(t, 3, retry.Attempt(derived))
}

func TestTheFirstFailureOutranksALaterSuccessAndAnAck(t *testing.T) {
	handle := new(attempt.Handle)
	handle.Report(errBoom)
	handle.Report(nil)
	assert.Same(t, errBoom, handle.Result(true))
}

func TestANackWithNoErrorIsExplained(t *testing.T) {
	handle := new(attempt.Handle)
	assert.NoError(t, handle.Result(true))
	assert.ErrorIs(t, handle.Result(false), attempt.ErrNacked)
	output := []*message.Message{message.NewMessage("", nil)}
	handle.ExpectOutput("invoices", output)
	assert.ErrorContains(t, handle.Result(false), `could not publish the handler's output to "invoices"`)
	attempt.PublishFailed(output, errBoom)
	assert.ErrorIs(t, handle.Result(false), errBoom)
	assert.NoError(t, handle.Result(true), "a publisher that tried again has succeeded")
}
