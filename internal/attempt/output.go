package attempt

import (
	"context"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"
)

type outputKey struct{}

// ExpectOutput ties the handler's output to the attempt. The router only nacks when
// it cannot publish, so the error must come from the publisher: see [PublishFailed].
func (h *Handle) ExpectOutput(topic string, output []*message.Message) {
	h.mu.Lock()
	h.outputTopic = &topic
	h.mu.Unlock()
	for _, msg := range output {
		msg.SetContext(context.WithValue(msg.Context(), outputKey{}, h))
	}
}

// PublishFailed gives err to the attempt whose output msgs are, if they are any.
func PublishFailed(msgs []*message.Message, err error) {
	if len(msgs) == 0 {
		return
	}
	h, ok := msgs[0].Context().Value(outputKey{}).(*Handle)
	if !ok {
		return
	}
	h.mu.Lock()
	first, late := h.outputErr == nil, h.late
	h.outputErr = err
	h.mu.Unlock()
	if late != nil && first {
		late(outputFailure(err))
	}
}

func outputFailure(err error) error {
	return fmt.Errorf("the handler succeeded, but the router could not publish the handler's output: %w", err)
}
