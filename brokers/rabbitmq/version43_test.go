package rabbitmq_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/rabbitmq"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/testbrokers"
)

// RabbitMQ 4.3 is mocked in front of the real broker.

func sandbox43(t *testing.T) (*sandbox, *mock) {
	if isVersion3(t) {
		t.Skip("the mock has the driver ask for what 3.x lacks")
	}
	s := newSandbox(t)
	return s, s.mock(version43)
}

func TestHandlerThatOutlastsAShortTimeoutDoesNotLoopOn43(t *testing.T) {
	t.Parallel()
	s, mock := sandbox43(t)
	mock.timeout = 3 * time.Second
	s.consumer.Concurrency, s.consumer.Retry.MaxAttempts = 1, new(2)
	s.outlastTimeouts()
	assert.Contains(t, s.log.String(), "the broker cancelled the consumer")
}

// outlastTimeouts checks that a handler which never ends costs one dead letter, and holds up no other.
func (s *sandbox) outlastTimeouts() {
	letters := make(chan deadletter.Letter, 5)
	s.hooks = []brokers.Option{brokers.OnDeadLetter(func(_ context.Context, l deadletter.Letter) { letters <- l })}
	var handled successes
	s.serve(func(msg *message.Message) error {
		if msg.UUID != "0" {
			return handled.handle(msg)
		}
		<-msg.Context().Done()
		return msg.Context().Err()
	})
	require.NoError(s, s.publisher().Publish(s.consumer.Topic, orders(5)...))

	letter := next(s, letters)
	assert.Equal(s, "0", letter.Header(deadletter.UUIDHeader))
	assert.Equal(s, deadletter.ReasonBroker, letter.Reason)
	assert.Equal(s, 2, letter.Attempts)
	assert.Contains(s, letter.Error, "consumer_timeout")
	s.await("the messages behind it", func() bool { return handled.distinct() == 4 })
	assert.Equal(s, 1, s.inspect(s.consumer.Topic+"-billing-dlq").Messages)
}

func TestScanThatOutlastsTheTimeoutSaysSoOn43(t *testing.T) {
	t.Parallel()
	s, mock := sandbox43(t)
	mock.timeout = 2 * time.Second
	s.outlastTimeoutInAScan()
}

func (s *sandbox) outlastTimeoutInAScan() {
	s.declareQueue("slow", limitless(s))
	s.fill("slow", 5, 10)
	cursor, err := s.storeIn("slow").Scan(s.Context(), deadletter.Removing)
	require.NoError(s, err)
	entries, err := cursor.Next(s.Context())
	require.NoError(s, err)
	s.await("the timeout", func() bool { return s.inspect("slow").Messages == 5 })
	assert.ErrorContains(s, cursor.Remove(s.Context(), entries), "consumer_timeout")
	_, err = cursor.Next(s.Context())
	assert.ErrorContains(s, err, "consumer_timeout")
	require.NoError(s, cursor.Close(s.Context()))
	assert.Equal(s, 5, s.inspect("slow").Messages)
}

func TestReadingSpendsNoDeliveryLimitOn43(t *testing.T) {
	t.Parallel()
	s, _ := sandbox43(t)
	s.declareQueue("limited", limitedTo(2))
	s.fill("limited", 10, 10)
	store := s.storeIn("limited")
	first, _ := s.list(store)
	for range 6 {
		letters, _ := s.list(store)
		require.Equal(t, numbers(first), numbers(letters))
	}
	assert.Len(t, first, 10)
}

func TestReleasedMessagesKeepTheirAttemptsAndHideTheirCountsOn43(t *testing.T) {
	t.Parallel()
	s, _ := sandbox43(t)
	s.options = []rabbitmq.Option{rabbitmq.WithMaxIdle(200 * time.Millisecond)}
	s.consumer.Concurrency, s.consumer.Retry.MaxAttempts = 1, new(1)
	require.NoError(t, s.publisher().Publish(topic, orders(6)...))
	var shown atomic.Bool
	s.serve(func(msg *message.Message) error {
		if msg.UUID == "0" {
			time.Sleep(time.Second) // the last of the others are released meanwhile
		}
		if msg.Metadata.Get("x-acquired-count")+msg.Metadata.Get("x-delivery-count") != "" {
			shown.Store(true)
		}
		return errDeclined
	})
	released := 0
	for range 6 {
		d, record := s.takeLetter()
		assert.Equal(t, deadletter.ReasonExhausted, record.Reason)
		assert.Equal(t, 1, record.Attempts)
		assert.NotContains(t, d.Headers, "x-acquired-count")
		if withheld := record.Origin.Withheld; withheld["x-acquired-count"] != "" && withheld["x-delivery-count"] == "" {
			released++
		}
	}
	assert.Positive(t, released)
	assert.False(t, shown.Load())
	assert.NotContains(t, s.log.String(), "is a suspect")
}

func TestDocumentedPermissionsSufficeOn43(t *testing.T) {
	t.Parallel()
	for _, version := range []string{version430, version43} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			s, _ := sandbox43(t)
			useAs(t, s, func(tags, role string) *sandbox {
				may := documented(t, role)
				if version == version430 {
					may.Configure = may.Read // as the manual says
				}
				user := s.as(tags, &may)
				user.mock(version).may = &may
				return user
			})
		})
	}
}

func TestRefusalToLookIsExplainedOn43(t *testing.T) {
	t.Parallel()
	s, _ := sandbox43(t)
	s.provision()
	for version, cure := range map[string]string{version430: "upgrade to 4.2.7 or 4.3.1", version43: "the read permission is enough"} {
		may := grant{"^$", "^$", "^orders-billing$"}
		user := s.as("", &may)
		user.mock(version).may = &may
		client := user.open()
		assert.ErrorContains(t, client.Prepare(t.Context()), cure)
		_, err := client.Stats(t.Context(), "billing")
		assert.ErrorContains(t, err, cure)
		_, err = deadletter.Select(t.Context(), user.store(), deadletter.Filter{})
		assert.ErrorContains(t, err, cure)
	}
}

// showAlso has the sandbox's management API add these fields to the queue's.
func (s *sandbox) showAlso(queue string, fields map[string]any) {
	api := testbrokers.RabbitMQManagement(s)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, _ := http.NewRequestWithContext(r.Context(), http.MethodGet, api+r.URL.RequestURI(), nil)
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return
		}
		defer response.Body.Close()
		var reply any
		_ = json.NewDecoder(response.Body).Decode(&reply)
		if state, ok := reply.(map[string]any); ok && strings.HasPrefix(r.URL.Path, "/api/queues/") && strings.HasSuffix(r.URL.Path, "/"+url.PathEscape(queue)) {
			for name, value := range fields {
				state[name] = value
			}
		}
		w.WriteHeader(response.StatusCode)
		_ = json.NewEncoder(w).Encode(reply)
	}))
	s.Cleanup(front.Close)
	s.broker.ManagementURL = front.URL
}

func TestDelayedRetryDoesNotHideMessagesOn43(t *testing.T) {
	t.Parallel()
	s, _ := sandbox43(t)
	s.provision()
	delaying := map[string]any{"effective_policy_definition": amqp.Table{"delayed-retry-type": "all", "delayed-retry-min": 60000}, "messages_delayed": 7}

	s.showAlso(queue, delaying)
	assert.Equal(t, new(7), statsOf(t, s.open()).Backlog)
	assert.NotContains(t, s.finding("delayed_retry", `queue "orders-billing"`, driver.Warning).Cure, "delayed-retry")

	s.showAlso(deadLetters, delaying)
	assert.Nil(t, statsOf(t, s.open()).DeadLetters)
	s.finding("delayed_retry", `queue "orders-billing-dlq"`, driver.Fault)
	_, coverage := s.list(s.store())
	assert.Contains(t, coverage.Shortfall, "delayed-retry-type")
}
