package rabbitmq_test

import (
	"context"
	"log/slog"
	"maps"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
)

func (s *sandbox) redriveAll(store *brokers.DeadLetterQueue) (deadletter.Result, error) {
	s.Helper()
	selection, err := deadletter.SelectAll(s.Context(), store)
	require.NoError(s, err)
	return deadletter.Redrive(s.Context(), selection, store, deadletter.RedriveOptions{Logger: slog.New(slog.NewTextHandler(&s.log, nil))})
}

func TestTypesSurviveRedrive(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	client := s.serve(decline)
	typed := amqp.Table{
		"int16": int16(-16), "int64": int64(64), "null": nil, "bytes": []byte{0xff, 0}, "time": time.Unix(1700000000, 0),
		"array": []any{int32(1), "two"}, "table": amqp.Table{"inner": amqp.Table{"n": 0.5}}, deadletter.KeyHeader: int32(17),
	}
	s.publishRaw(topic, "", amqp.Publishing{Headers: maps.Clone(typed), Body: []byte{0, 0xff}, CorrelationId: "\xff", Priority: 3})
	s.await("the letter", func() bool { return s.inspect(deadLetters).Messages == 1 })
	require.NoError(t, client.Close())
	s.list(s.store())
	_, err := s.redriveAll(s.store())
	require.NoError(t, err)

	d := s.takeRaw(queue)
	assert.Contains(t, d.Headers[deadletter.RecordHeader], `"redrives":1`)
	delete(d.Headers, deadletter.RecordHeader)
	delete(d.Headers, "x-delivery-count")
	assert.Equal(t, typed, d.Headers)
	assert.Equal(t, []any{[]byte{0, 0xff}, "\xff", uint8(3)}, []any{d.Body, d.CorrelationId, d.Priority})
}

func TestWhatTheBrokerDeadLetteredGoesBackToItsQueue(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.declareQueue("parked", nil)
	s.declareQueue("work", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "parked"})
	s.declareQueue("bystander", nil)
	began := time.Now().Truncate(time.Second)
	s.raw(func(channel *amqp.Channel) error {
		require.NoError(t, channel.QueueBind("work", "order.paid", "amq.topic", false, nil))
		require.NoError(t, channel.Publish("amq.topic", "order.paid", false, false, amqp.Publishing{Body: []byte("order")}))
		deliveries, err := channel.Consume("work", "", false, false, false, false, nil)
		require.NoError(t, err)
		require.NoError(t, next(t, deliveries).Reject(false))
		return channel.QueueBind("bystander", "#", "amq.topic", false, nil)
	})
	s.await("the letter", func() bool { return s.inspect("parked").Messages == 1 })

	store := s.storeIn("parked")
	letters, _ := s.list(store)
	require.Len(t, letters, 1)
	letter := letters[0]
	assert.Equal(t, deadletter.ReasonBroker, letter.Reason)
	assert.Equal(t, "moved by the broker: a consumer rejected it", letter.Error)
	assert.Equal(t, []string{"work", "amq.topic", "order.paid"}, []string{letter.ReturnTo, letter.Origin.Exchange, letter.Origin.RoutingKey})
	assert.WithinRange(t, letter.FailedAt, began, time.Now())
	assert.Empty(t, letter.Headers)
	again, _ := s.list(store)
	assert.Equal(t, letters, again)

	_, err := s.redriveAll(store)
	require.NoError(t, err)
	d := s.takeRaw("work")
	assert.Equal(t, "order", string(d.Body))
	assert.Empty(t, d.Headers)
	assert.Zero(t, s.inspect("bystander").Messages)
}

func TestSpringLettersGoBackToTheirExchangeAndTheUnroutableStay(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.declareQueue("errors", nil)
	s.declareQueue("work", nil)
	s.raw(func(channel *amqp.Channel) error {
		return channel.QueueBind("work", "order.paid", "amq.topic", false, nil)
	})
	spring := func(exchange, key string) amqp.Publishing {
		return amqp.Publishing{Headers: amqp.Table{
			"x-exception-message": nil, "x-exception-stacktrace": "java.lang.IllegalStateException: no stock\n\tat Shop.sell",
			"x-original-exchange": exchange, "x-original-routingKey": key, "tenant": int32(7),
			"x-death": []any{amqp.Table{"queue": "wait", "reason": "expired", "count": int64(1)}},
		}}
	}
	for _, msg := range []amqp.Publishing{spring("gone", "x"), spring("amq.topic", "unbound"), {}, spring("amq.topic", "order.paid"), spring("", "work")} {
		s.publishRaw("", "errors", msg)
	}
	store := s.storeIn("errors")
	letters, _ := s.list(store)
	assert.Equal(t, "java.lang.IllegalStateException: no stock", letters[0].Error)

	result, err := s.redriveAll(store)
	assert.ErrorIs(t, err, deadletter.ErrUndeliverable)
	assert.Equal(t, deadletter.Result{Selected: 5, Done: 2, Skipped: 3}, result)
	assert.Contains(t, s.log.String(), "every consumer of exchange")
	assert.Equal(t, 3, s.inspect("errors").Messages)
	var exchanges []string
	for range 2 {
		d := s.takeRaw("work")
		assert.Equal(t, amqp.Table{"tenant": int32(7)}, d.Headers)
		exchanges = append(exchanges, d.Exchange)
	}
	assert.ElementsMatch(t, []string{"amq.topic", ""}, exchanges)
}

func TestEveryListenerHearsEveryReceipt(t *testing.T) {
	t.Parallel()
	for name, listeners := range map[string]int{"with the exchange": 2, "alone without it": 1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t)
			s.serve(func(*message.Message) error { return nil })
			if listeners == 1 {
				s.broker.Provision = false
				s.raw(func(channel *amqp.Channel) error { return channel.ExchangeDelete(queue+"-receipts", false, false) })
			}
			store := s.store()
			all := make([]deadletter.Receipts, listeners)
			for i := range all {
				var err error
				all[i], err = store.Receipts(t.Context(), &deadletter.Letter{})
				require.NoError(t, err)
				defer all[i].Close()
			}
			canary := deadletter.Letter{Record: deadletter.Record{Version: 1, ID: "canary", Run: "run", Probe: deadletter.ProbeCanary, Redrives: 1}}
			require.NoError(t, store.Send(t.Context(), []deadletter.Letter{canary})[0])
			ctx, cancel := context.WithTimeout(t.Context(), waitLimit)
			defer cancel()
			for _, receipts := range all {
				heard, err := receipts.Next(ctx)
				require.NoError(t, err)
				require.Len(t, heard, 1)
				assert.Equal(t, "canary", heard[0].ID)
			}
		})
	}
}

func TestIdentityIsTheClusterAndVirtualHostAtAnyAddress(t *testing.T) {
	t.Parallel()
	identify := func(s *sandbox) driver.Identity {
		identity, err := s.openDriver().(driver.Identifier).Identify(t.Context(), driver.Route{})
		require.NoError(t, err)
		return identity
	}
	s := newSandbox(t)
	conn, err := amqp.Dial(s.direct)
	require.NoError(t, err)
	defer conn.Close()
	want := driver.Identity{ID: conn.Properties["cluster_name"].(string) + s.address().Path, Changeable: true}
	assert.Equal(t, want, identify(s))
	assert.Equal(t, want, identify(s.as("", &grant{"^$", "^$", "^$"})))
}
