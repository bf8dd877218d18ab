package conn

import (
	"context"
	"crypto/rand"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sns"
	snstypes "github.com/aws/aws-sdk-go-v2/service/sns/types"
	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/mulligan/mulligan/internal/awsname"
	"github.com/mulligan/mulligan/internal/wait"
)

// SQS's limits on messages.
const (
	// MaxMessageSize is the most that any queue or topic takes, in one message or in one batch.
	MaxMessageSize = 1 << 20
	// MaxDelaySeconds is the longest that SQS delays a message. One that comes back
	// before it is due is sent again.
	MaxDelaySeconds = 900
	// MaxHidden is how long after its receive a message can be kept invisible: 12
	// hours, less a margin for rounding and for the time that calls take.
	MaxHidden = 12*time.Hour - time.Minute
)

// How long a poll waits for a message.
const (
	// ShortWait is not 0, which the SDK leaves out and the queue's own wait replaces.
	ShortWait = time.Second
	// IdleWait is less likely to miss a message, and still short enough for a stop to wait for.
	IdleWait = 2 * time.Second
	// longWait is the most that SQS allows. A stop abandons such a poll.
	longWait = 20 * time.Second
)

// ShortLinger is how long a batch waits to be filled when its callers wait too.
const ShortLinger = 5 * time.Millisecond

// LeaseMargin is how long before another process can have a message its handler is told.
func LeaseMargin(length time.Duration) time.Duration { return min(length/10, time.Second) }

// SecondsUntil rounds up, so that no retry is early. A due time has been rounded
// up to a millisecond already, which must not turn one second into two.
func SecondsUntil(due time.Time) int32 {
	if wait := time.Until(due); wait > time.Millisecond {
		return int32((wait - time.Millisecond + time.Second - 1) / time.Second)
	}
	return 0
}

// Receive makes one poll of a queue, and hides what it returns for at least hide.
func (a *API) Receive(ctx context.Context, queue, queueURL string, limit int, wait, hide time.Duration) ([]types.Message, error) {
	ctx, cancel := context.WithTimeout(ctx, wait+CallTimeout)
	defer cancel()
	in := &awssqs.ReceiveMessageInput{
		QueueUrl:                    &queueURL,
		MaxNumberOfMessages:         int32(min(limit, MaxBatch)),
		WaitTimeSeconds:             int32(wait / time.Second),
		VisibilityTimeout:           int32((hide + time.Second - 1) / time.Second),
		MessageAttributeNames:       []string{"All"},
		MessageSystemAttributeNames: []types.MessageSystemAttributeName{types.MessageSystemAttributeNameAll},
	}
	if awsname.IsFIFO(queue) {
		// If a reply is lost, the SDK's repeat then gets the same message.
		in.ReceiveRequestAttemptId = new(rand.Text())
	}
	out, err := a.For(queue).SQS.ReceiveMessage(ctx, in)
	if err != nil {
		return nil, err
	}
	return out.Messages, nil
}

// LongestWait is the longest poll that fits into the HTTP client's timeout.
func (a *API) LongestWait() time.Duration {
	const margin = 5 * time.Second
	var timeout time.Duration
	switch client := a.config.HTTPClient.(type) {
	case interface{ GetTimeout() time.Duration }:
		timeout = client.GetTimeout()
	case *http.Client:
		timeout = client.Timeout
	}
	if timeout == 0 {
		return longWait
	}
	return max(IdleWait, min(longWait, timeout-margin).Truncate(time.Second))
}

// SendBatch gives the messages their ids, sends them to a queue, and returns a result for each.
func (a *API) SendBatch(ctx context.Context, queueURL string, msgs []types.SendMessageBatchRequestEntry) []error {
	for i := range msgs {
		msgs[i].Id = entryID(i)
	}
	out, err := a.SQS.SendMessageBatch(ctx, &awssqs.SendMessageBatchInput{QueueUrl: &queueURL, Entries: msgs})
	if err != nil {
		return allFailed(len(msgs), err)
	}
	results := withFailures(len(msgs), out.Failed)
	for _, entry := range out.Successful {
		results.set(entry.Id, nil)
	}
	return results
}

// PublishBatch is [API.SendBatch] for a topic.
func (a *API) PublishBatch(ctx context.Context, topicARN string, msgs []snstypes.PublishBatchRequestEntry) []error {
	for i := range msgs {
		msgs[i].Id = entryID(i)
	}
	out, err := a.SNS.PublishBatch(ctx, &sns.PublishBatchInput{TopicArn: &topicARN, PublishBatchRequestEntries: msgs})
	if err != nil {
		return allFailed(len(msgs), err)
	}
	results := allFailed(len(msgs), errUnanswered)
	for _, entry := range out.Failed {
		results.set(entry.Id, &entryError{aws.ToString(entry.Code), aws.ToString(entry.Message), entry.SenderFault})
	}
	for _, entry := range out.Successful {
		results.set(entry.Id, nil)
	}
	return results
}

// NewDeleter returns a batcher that deletes a queue's messages by their handles.
func (a *API) NewDeleter(group *wait.Group, queueURL string, linger time.Duration) *Batcher[string] {
	return NewBatcher(group, linger, nil, func(ctx context.Context, handles []string) []error {
		return a.DeleteBatch(ctx, queueURL, handles)
	})
}

// DeleteBatch makes one call, and returns a result for each handle.
func (a *API) DeleteBatch(ctx context.Context, queueURL string, handles []string) []error {
	in := &awssqs.DeleteMessageBatchInput{QueueUrl: &queueURL}
	for i, handle := range handles {
		in.Entries = append(in.Entries, types.DeleteMessageBatchRequestEntry{Id: entryID(i), ReceiptHandle: &handle})
	}
	out, err := a.SQS.DeleteMessageBatch(ctx, in)
	if err != nil {
		return allFailed(len(handles), err)
	}
	results := withFailures(len(handles), out.Failed)
	for _, entry := range out.Successful {
		results.set(entry.Id, nil)
	}
	return results
}

// VisibilityChange asks that a received message be invisible until a given time.
type VisibilityChange struct {
	Handle string
	Until  time.Time
}

// NewVisibilityChanger returns a batcher that changes the visibility of a queue's messages.
func (a *API) NewVisibilityChanger(group *wait.Group, queueURL string) *Batcher[VisibilityChange] {
	return NewBatcher(group, ShortLinger, nil, func(ctx context.Context, changes []VisibilityChange) []error {
		return a.changeVisibilityBatch(ctx, queueURL, changes)
	})
}

func (a *API) changeVisibilityBatch(ctx context.Context, queueURL string, changes []VisibilityChange) []error {
	in := &awssqs.ChangeMessageVisibilityBatchInput{QueueUrl: &queueURL}
	for i, change := range changes {
		in.Entries = append(in.Entries, types.ChangeMessageVisibilityBatchRequestEntry{
			Id: entryID(i), ReceiptHandle: &change.Handle, VisibilityTimeout: SecondsUntil(change.Until),
		})
	}
	out, err := a.SQS.ChangeMessageVisibilityBatch(ctx, in)
	if err != nil {
		return allFailed(len(changes), err)
	}
	results := withFailures(len(changes), out.Failed)
	for _, entry := range out.Successful {
		results.set(entry.Id, nil)
	}
	return results
}
