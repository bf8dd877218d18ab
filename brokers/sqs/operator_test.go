package sqs_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/storetest"
	"github.com/mulligan/mulligan/internal/testbrokers/awsfront"
)

func TestFIFODeliversEveryHopOfTwoRedrives(t *testing.T) {
	s := newService(t, "sqs&fifo=true")
	op := s.operator()
	s.start(fail)
	s.publish(keyed("order-17", "1"))
	for round := range 3 {
		s.awaitCalls(3 * (round + 1))
		s.awaitEmpty(s.queue)
		letters, _ := op.list()
		require.Len(t, letters, 1)
		assert.Equal(t, []int{round, 3}, []int{letters[0].Redrives, letters[0].Attempts})
		if round < 2 {
			op.mustRedrive(1, deadletter.RedriveOptions{})
		}
	}
	assert.Equal(t, []int{1, 2, 3, 1, 2, 3, 1, 2, 3}, s.attempts())
	assert.Equal(t, "order-17", s.take(s.dlq).Attributes["MessageGroupId"])
}

// failEntries fails each entry of a batch for which choose returns an error.
func (c *cloud) failEntries(choose func(action string, entry awsfront.Entry) *awsfront.Error) {
	var mu sync.Mutex
	c.front.SetHook(func(_ context.Context, call awsfront.Call) awsfront.Fault {
		mu.Lock()
		defer mu.Unlock()
		fault := awsfront.Fault{Entries: map[string]*awsfront.Error{}}
		for _, entry := range call.Entries {
			if err := choose(call.Action, entry); err != nil {
				fault.Entries[entry.ID] = err
			}
		}
		return fault
	})
}

func TestRedriveRepeatsTheFailedEntriesOfABatch(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"sqs", "sqs&fifo=true"} {
		t.Run(kind, func(t *testing.T) {
			s := newService(t, kind)
			op := s.operator()
			ids := op.addLetters("A", 20)
			failed := map[string]bool{}
			s.failEntries(func(action string, entry awsfront.Entry) *awsfront.Error {
				name := action + entry.Body + entry.ReceiptHandle
				if _, met := failed[name]; met {
					return nil
				}
				if failed[name] = len(failed)%3 == 0; failed[name] {
					return awsfront.InternalError
				}
				return nil
			})
			op.list()
			s.assertVisible(s.dlq, 20)
			op.mustRedrive(20, deadletter.RedriveOptions{})
			s.awaitEmpty(s.dlq)
			s.assertVisible(s.queue, 20)

			if strings.Contains(kind, "fifo") {
				s.start(succeed)
				s.awaitCalls(20)
				assert.Equal(t, ids, s.calledIDs())
			}
		})
	}
}

func TestRefusedLetterStaysAndStopsOnlyItsGroup(t *testing.T) {
	s := newService(t, "sqs&fifo=true")
	op := s.operator()
	s.provision()
	letters := storetest.Letters("declined", 4)
	for i, key := range []string{"A", "A", "A", "B"} {
		letters[i].Key, letters[i].Payload = []byte(key), fmt.Append(nil, key, i)
	}
	s.failEntries(func(_ string, entry awsfront.Entry) *awsfront.Error {
		return map[string]*awsfront.Error{"A1": awsfront.AccessDenied}[entry.Body]
	})

	results := op.store.Send(t.Context(), letters)
	assert.NoError(t, results[0])
	assert.ErrorContains(t, results[1], "AccessDenied")
	assert.ErrorContains(t, results[2], "held back")
	assert.NoError(t, results[3])
	s.assertVisible(s.queue, 2)
}

func TestLettersAreSentInBatches(t *testing.T) {
	op := newService(t, "sqs").operator()
	op.addLetters("", 200)
	op.assertVisible(op.dlq, 200)
	assert.Less(t, op.front.Calls()["SendMessageBatch"], 60)
}

func TestBrokerIsKnownByItsRegionAndAccountAtAnyAddress(t *testing.T) {
	s := newService(t, "sqs")
	s.provision()
	for _, url := range []string{s.url("sqs"), "sns://" + region + "?endpoint=" + s.front.URL} {
		identity, err := s.broker(url).(driver.Identifier).Identify(t.Context(), driver.Route{DeadLetterQueue: s.dlq})
		require.NoError(t, err)
		assert.Equal(t, driver.Identity{ID: "arn:aws:sqs:" + region + ":" + account}, identity)
	}
}
