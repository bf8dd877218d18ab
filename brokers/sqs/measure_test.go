package sqs_test

import (
	"testing"
	"time"

	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
)

func TestStatsReceiveNothingAndGiveNoZeroForWorkInFlight(t *testing.T) {
	t.Parallel()
	for kind, want := range map[string]brokers.Stats{
		"sqs":                  {Backlog: new(1), Waiting: new(0), DeadLetters: new(3), Retention: 14 * 24 * time.Hour},
		"sqs&retry=visibility": {DeadLetters: new(3), Retention: 14 * 24 * time.Hour},
	} {
		t.Run(kind, func(t *testing.T) {
			d := newService(t, kind).desk()
			d.stock("", 3)
			d.receive(d.dlq, 60)
			d.publish(order("1"))
			d.receive(d.queue, 60)
			stats, err := d.open().Stats(t.Context(), "billing")
			require.NoError(t, err)
			assert.Equal(t, want, stats)
			assert.Zero(t, d.front.Calls()["ReceiveMessage"])
		})
	}
}

func TestMovedLetterExpiresByItsFirstSendingUnlessFIFO(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"sqs", "sqs&fifo=true"} {
		t.Run(kind, func(t *testing.T) {
			d := newService(t, kind).foreignDesk()
			d.set(d.dlq, "MessageRetentionPeriod", "3600")
			began := time.Now().Truncate(time.Millisecond)
			d.send(d.queue, awssqs.SendMessageInput{MessageBody: new("bare"), MessageGroupId: new("A")})
			sent := time.Now()
			d.awaitMove()
			if kind != "sqs" {
				began, sent = sent, time.Now()
			}
			letters, _ := d.list()
			require.Len(t, letters, 1)
			assert.WithinRange(t, letters[0].ExpiresAt, began.Add(time.Hour), sent.Add(time.Hour))
		})
	}
}
