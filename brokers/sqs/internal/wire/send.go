package wire

import (
	"cmp"
	"crypto/sha256"
	"fmt"

	snstypes "github.com/aws/aws-sdk-go-v2/service/sns/types"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/mulligan/mulligan/deadletter"
)

// GroupOf is equal for two messages that share a FIFO group, and empty for one that shares none.
func GroupOf(msg deadletter.Message) string {
	return cmp.Or(msg.Properties[groupProperty], string(msg.Key))
}

// SameGroup reports whether w and other are in one message group.
func (w Message) SameGroup(other Message) bool { return w.group == other.group }

// SQSEntry returns w as an entry, with no id yet, of a batch for a queue.
func (w Message) SQSEntry(deduplicationID string, delaySeconds int32) types.SendMessageBatchRequestEntry {
	entry := types.SendMessageBatchRequestEntry{
		MessageBody:            new(w.body),
		MessageAttributes:      map[string]types.MessageAttributeValue{},
		MessageGroupId:         optional(w.groupID(deduplicationID)),
		MessageDeduplicationId: optional(deduplicationID),
		DelaySeconds:           delaySeconds,
	}
	for name, attr := range w.attributes {
		text, binary := attr.split()
		entry.MessageAttributes[name] = types.MessageAttributeValue{DataType: &attr.dataType, StringValue: text, BinaryValue: binary}
	}
	if w.trace != "" {
		entry.MessageSystemAttributes = map[string]types.MessageSystemAttributeValue{
			traceProperty: {DataType: new(stringType), StringValue: new(w.trace)},
		}
	}
	return entry
}

// SNSEntry returns w as an entry, with no id yet, of a batch for a topic.
func (w Message) SNSEntry(deduplicationID string) snstypes.PublishBatchRequestEntry {
	entry := snstypes.PublishBatchRequestEntry{
		Message:                new(w.body),
		MessageGroupId:         optional(w.groupID(deduplicationID)),
		MessageDeduplicationId: optional(deduplicationID),
	}
	// The SDK would send an empty map as an empty parameter.
	if len(w.attributes) > 0 {
		entry.MessageAttributes = map[string]snstypes.MessageAttributeValue{}
	}
	for name, attr := range w.attributes {
		text, binary := attr.split()
		entry.MessageAttributes[name] = snstypes.MessageAttributeValue{DataType: &attr.dataType, StringValue: text, BinaryValue: binary}
	}
	return entry
}

// groupID keeps the sends of one deduplication id in one group, even with no key: a
// high-throughput queue finds a repeat only within its group.
func (w Message) groupID(deduplicationID string) string {
	if !w.keyless {
		return w.group
	}
	return fmt.Sprintf("%s%x", generatedGroup, sha256.Sum224([]byte(deduplicationID)))
}

func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
