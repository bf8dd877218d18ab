package sqs_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/require"
)

// otherToolsOperator is for the dead letters of another tool, whose queue allows one receive.
func (s *service) otherToolsOperator() operator {
	s.provision()
	s.redriveAfter(1, s.dlq)
	s.cfg.Consumers = nil
	store, err := s.open().DeadLettersIn("main", s.dlq)
	require.NoError(s, err)
	return operator{s, store}
}

// failOnce is that tool, failing up to ten messages. SQS moves them at the next call.
func (s *service) failOnce(ctx context.Context) (failed int) {
	out, err := s.sqs.ReceiveMessage(ctx, &awssqs.ReceiveMessageInput{QueueUrl: s.queueURL(s.queue), MaxNumberOfMessages: 10, VisibilityTimeout: 1, WaitTimeSeconds: 1})
	if err != nil {
		return 0
	}
	return len(out.Messages)
}

// keepFailing runs that tool until stop is called.
func (s *service) keepFailing() (stop func()) {
	ctx, cancel := context.WithCancel(s.Context())
	var tool sync.WaitGroup
	tool.Go(func() {
		for ctx.Err() == nil {
			s.failOnce(ctx)
		}
	})
	return func() {
		cancel()
		tool.Wait()
	}
}

// addMovedLetters has SQS move n messages to the dead-letter queue, all of one group.
func (s *service) addMovedLetters(n int) {
	for i := range n {
		s.send(s.queue, awssqs.SendMessageInput{MessageBody: new(fmt.Sprint("order ", i)), MessageGroupId: new("A")})
	}
	defer s.keepFailing()()
	s.awaitEmpty(s.queue)
}

// pretendMoved saves the time of moving letters whose body starts with "moved".
func (s *service) pretendMoved(edit func(m *types.Message)) {
	s.editReply = func(output any) {
		if out, ok := output.(*awssqs.ReceiveMessageOutput); ok {
			for i, m := range out.Messages {
				if strings.HasPrefix(*m.Body, "moved") {
					m.Attributes["DeadLetterQueueSourceArn"] = arn("sqs", s.queue)
					edit(&out.Messages[i])
				}
			}
		}
	}
}

func sentAnHourAgo(m *types.Message) {
	m.Attributes["SentTimestamp"] = fmt.Sprint(time.Now().Add(-time.Hour).UnixMilli())
}

// awaitMove receives the queue's one message until SQS moves it.
func (s *service) awaitMove() {
	eventually(s.T, "SQS to move the message", func() bool {
		_, err := s.sqs.ReceiveMessage(s.Context(), &awssqs.ReceiveMessageInput{QueueUrl: s.queueURL(s.queue), VisibilityTimeout: 1})
		require.NoError(s, err)
		return s.attributesOf(s.dlq)["ApproximateNumberOfMessages"] == "1"
	})
}
