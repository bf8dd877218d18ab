package sqs_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/testbrokers/awsfront"
)

// Were each duplicate to get a retry of its own, the copies would double at every attempt.
func TestDuplicatesDoNotMultiplyRetriesOrDeadLetters(t *testing.T) {
	t.Parallel()
	for name, quirks := range map[string]awsfront.Quirks{
		"while it is handled": {DuplicateHidden: 1},
		"after its delete":    {DuplicateDeleted: 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := newService(t, "sqs")
			s.front.SetQuirks(quirks)
			s.start(func(*message.Message) error {
				time.Sleep(200 * time.Millisecond)
				return errDeclined
			})
			s.publish(order("1"))

			s.awaitLog("dead-lettered")
			s.awaitEmpty(s.queue)
			assert.Equal(t, []int{1, 2, 3}, s.attempts())
			s.assertVisible(s.dlq, 1)
			assert.NotEmpty(t, s.front.QuirkCounts())
		})
	}
}

// No process knows what another has received, so here duplicates do reach the handler.
func TestDuplicatesBetweenProcessesLoseNothingAndEnd(t *testing.T) {
	s := newService(t, "sqs")
	s.configure(brokers.ConsumerConfig{Lease: 5 * time.Second})
	s.provision()
	s.front.SetQuirks(awsfront.Quirks{Seed: 1, DuplicateHidden: 0.5, DuplicateDeleted: 0.5})
	var handled sync.Map
	for range 3 {
		s.start(func(msg *message.Message) error {
			if msg.UUID[0] == 'p' {
				return errDeclined
			}
			handled.Store(msg.UUID, nil)
			return nil
		})
	}
	var msgs message.Messages
	var poison []string
	for i := range 15 {
		poison = append(poison, fmt.Sprint("poison", i))
		msgs = append(msgs, order(poison[i]), order(fmt.Sprint("healthy", i)))
	}
	s.publish(msgs...)

	s.awaitEmpty(s.queue)
	assert.Greater(t, len(s.called()), 15+3*15, "some calls were duplicates")
	assert.Equal(t, 3, slices.Max(s.attempts()))
	for i := range 15 {
		_, ok := handled.Load(fmt.Sprint("healthy", i))
		assert.True(t, ok, "healthy%d was handled", i)
	}
	letters, _ := s.operator().list()
	var dead []string
	ids := map[string]bool{}
	for _, letter := range letters {
		dead, ids[letter.ID] = append(dead, letter.Header(deadletter.UUIDHeader)), true
	}
	assert.ElementsMatch(t, poison, slices.Compact(slices.Sorted(slices.Values(dead))))
	assert.Len(t, ids, len(poison), "the letters of one message share their id")
}

// The message is back before SQS has confirmed its delay, while the first lease still seems to be running.
func TestRetryByVisibilityIsNoDuplicate(t *testing.T) {
	s := newService(t, "sqs&retry=visibility")
	s.editReply = func(output any) {
		if _, ok := output.(*awssqs.ChangeMessageVisibilityBatchOutput); ok {
			time.Sleep(500 * time.Millisecond)
		}
	}
	s.start(fail)
	s.publish(order("1"))
	s.awaitLog("dead-lettered")
	assert.Equal(t, []int{1, 2, 3}, s.attempts())
}
