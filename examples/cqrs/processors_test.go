package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/ThreeDotsLabs/watermill/components/cqrs"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/examples/cqrs/events"
	"github.com/mulligan/mulligan/middleware/cqrsconfig"
	"github.com/mulligan/mulligan/retry"
)

func marshal(t *testing.T, marshaler cqrs.CommandEventMarshaler, v any) *message.Message {
	t.Helper()
	msg, err := marshaler.Marshal(v)
	require.NoError(t, err)
	return msg
}

func TestEveryProcessorHandlesRetriesSkipsAndDeadLettersInJSON(t *testing.T) {
	on(t, "memory kafka rabbitmq sns", func(t *testing.T, url string) { checkProcessors(t, url, keyed(cqrs.JSONMarshaler{})) })
}

func TestEveryProcessorHandlesRetriesSkipsAndDeadLettersInProtobuf(t *testing.T) {
	on(t, "memory kafka rabbitmq sns", func(t *testing.T, url string) { checkProcessors(t, url, keyed(cqrs.ProtoMarshaler{})) })
}

func checkProcessors(t *testing.T, url string, marshaler cqrs.CommandEventMarshaler) {
	topic := unique("events.bank.MoneyDeposited")
	cfg := configOf(url, map[string]brokers.ConsumerConfig{"command": {Topic: topic}, "event": {Topic: topic}, "group": {Topic: topic}})
	seen := make(chan string, 1000)
	client, pub, router := open(t, cfg,
		brokers.OnRetry(func(_ context.Context, l deadletter.Letter) { seen <- fmt.Sprintf("%s retries %s", l.Consumer, l.Key) }),
		brokers.OnDeadLetter(func(_ context.Context, l deadletter.Letter) {
			seen <- fmt.Sprintf("%s dead-letters %s: %s after %d", l.Consumer, l.Key, l.Reason, l.Attempts)
		}))
	handle := func(ctx context.Context, e *events.MoneyDeposited) error {
		if retry.Attempt(ctx) == 1 {
			return errors.New("busy")
		}
		seen <- fmt.Sprintf("%s handles %s: %d", message.HandlerNameFromCtx(ctx), brokers.Key(cqrs.OriginalMessageFromCtx(ctx)), e.Amount)
		return nil
	}
	commands, err := cqrs.NewCommandProcessorWithConfig(router, cqrsconfig.Commands(client, cfg, marshaler))
	require.NoError(t, err)
	require.NoError(t, commands.AddHandlers(cqrs.NewCommandHandler("command", handle)))
	single, err := cqrs.NewEventProcessorWithConfig(router, cqrsconfig.Events(client, cfg, marshaler))
	require.NoError(t, err)
	require.NoError(t, single.AddHandlers(cqrs.NewEventHandler("event", handle)))
	groups, err := cqrs.NewEventGroupProcessorWithConfig(router, cqrsconfig.Groups(client, cfg, marshaler))
	require.NoError(t, err)
	require.NoError(t, groups.AddHandlersGroup("group", cqrs.NewGroupEventHandler(handle)))
	start(t, router)

	damaged := marshal(t, marshaler, &events.MoneyDeposited{Account: "damaged"})
	damaged.Payload = damaged.Payload[:5]
	nameless := marshal(t, marshaler, &events.MoneyDeposited{Account: "nameless"})
	delete(nameless.Metadata, "name")
	other := marshal(t, marshaler, &events.AccountOpened{Account: "other"})
	require.NoError(t, pub.Publish(topic, other, damaged, nameless, marshal(t, marshaler, &events.MoneyDeposited{Account: "good", Amount: 7})))

	want := map[string]bool{}
	for consumer := range cfg.Consumers {
		for _, line := range []string{"retries good", "handles good: 7", "dead-letters damaged: permanent after 1", "dead-letters nameless: permanent after 1"} {
			want[consumer+" "+line] = true
		}
	}
	for got := map[string]bool{}; len(got) < len(want); { // a line may come twice
		line := next(t, seen)
		require.Contains(t, want, line)
		got[line] = true
	}
}

func TestAHandlerWithALongNameIsRetriedDeadLetteredAndRedriven(t *testing.T) {
	on(t, "memory kafka rabbitmq sqs sns sns-fifo", func(t *testing.T, url string) {
		name, topic := "statements."+strings.Repeat("x", 109), unique("events.bank.MoneyDeposited")
		cfg := configOf(url, map[string]brokers.ConsumerConfig{name: {Topic: topic, Retry: brokers.RetryConfig{MaxAttempts: new(2)}}})
		letters, handled := make(chan deadletter.Letter, 100), make(chan int64, 100)
		client, pub, router := open(t, cfg, brokers.OnDeadLetter(func(_ context.Context, l deadletter.Letter) { letters <- l }))
		processor, err := cqrs.NewEventProcessorWithConfig(router, cqrsconfig.Events(client, cfg, eventMarshaler))
		require.NoError(t, err)
		require.NoError(t, processor.AddHandlers(cqrs.NewEventHandler(name, func(ctx context.Context, e *events.MoneyDeposited) error {
			if retry.InfoFrom(ctx).Redrives == 0 {
				return errors.New("busy")
			}
			handled <- e.Amount
			return nil
		})))
		start(t, router)

		require.NoError(t, pub.Publish(topic, marshal(t, eventMarshaler, &events.MoneyDeposited{Account: "a", Amount: 7})))
		letter := next(t, letters)
		assert.Equal(t, name, letter.Consumer)
		assert.Equal(t, 2, letter.Attempts)

		queue, err := client.DeadLetters(name)
		require.NoError(t, err)
		all, err := deadletter.SelectAll(t.Context(), queue)
		require.NoError(t, err)
		_, err = deadletter.Redrive(t.Context(), all, queue, deadletter.RedriveOptions{})
		require.NoError(t, err)
		assert.EqualValues(t, 7, next(t, handled))
	})
}
