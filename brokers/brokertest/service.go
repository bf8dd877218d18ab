package brokertest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/middleware"
	"github.com/mulligan/mulligan/retry"
)

type handler = message.NoPublishHandlerFunc

var errDeclined = errors.New("declined")

func succeed(*message.Message) error { return nil }

// fail returns an error that names its attempt: "attempt 2: declined".
func fail(msg *message.Message) error {
	return fmt.Errorf("attempt %d: %w", attemptOf(msg), errDeclined)
}

// waitForCancel is a handler that is still at work when its context ends.
func waitForCancel(msg *message.Message) error {
	<-msg.Context().Done()
	return msg.Context().Err()
}

// failing fails the message with this id, and no other.
func failing(id string) handler {
	return func(msg *message.Message) error {
		if msg.UUID == id {
			return fail(msg)
		}
		return nil
	}
}

func attemptOf(msg *message.Message) int { return retry.Attempt(msg.Context()) }

// service is what a user runs: a client and a Watermill router.
type service struct {
	client *brokers.Client
	// stop closes the router and then the client. The end of the test calls it too.
	stop func()
}

// start runs h under middleware.Retry for each of the scenario's consumers.
func (s *scenario) start(h handler) *service {
	s.Helper()
	return s.startUnder(h, middleware.Retry())
}

// startUnder is like start with the given middleware alone, the outermost first.
func (s *scenario) startUnder(h handler, chain ...message.HandlerMiddleware) *service {
	s.Helper()
	client := s.open(s.config(), brokers.OnRetry(s.hook(retried)), brokers.OnDeadLetter(s.hook(deadLettered)))
	publisher, err := client.Publisher(brokerName)
	require.NoError(s, err)
	router, err := message.NewRouter(message.RouterConfig{}, watermill.NopLogger{})
	require.NoError(s, err)
	for _, name := range s.consumers {
		subscriber, err := client.Subscriber(name)
		require.NoError(s, err)
		router.AddHandler(name, s.topic, subscriber, s.topic+"-out", publisher, s.recorded(name, h)).AddMiddleware(chain...)
	}

	ended := make(chan error, 1)
	go func() { ended <- router.Run(context.Background()) }()
	select {
	case <-router.Running():
	case err := <-ended:
		s.Fatalf("the router did not start: %v", err)
	}
	stop := sync.OnceFunc(func() {
		assert.NoError(s, router.Close())
		assert.NoError(s, <-ended)
		assert.NoError(s, client.Close())
		s.fixture.DropCopies()
	})
	s.Cleanup(stop)
	return &service{client: client, stop: stop}
}

func (s *scenario) recorded(consumer string, h handler) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		call := s.eventOf(called, consumer, msg)
		s.add(call)
		err := h(msg)
		call.Kind = succeeded
		if err != nil {
			call.Kind, call.Text = failed, err.Error()
		}
		s.add(call)
		return nil, err
	}
}

func (s *scenario) eventOf(k kind, consumer string, msg *message.Message) event {
	id := msg.UUID
	if s.target.SuppliesUUID && bytes.Equal(msg.Payload, order("").Payload) {
		assert.NotEmpty(s, id, "the UUID of a message that was published with none")
		id = ""
	}
	return event{
		Kind: k, Consumer: consumer, ID: id, Attempt: attemptOf(msg),
		Payload: bytes.Clone(msg.Payload), Metadata: maps.Clone(msg.Metadata),
	}
}

func (s *scenario) hook(k kind) brokers.Hook {
	return func(_ context.Context, letter deadletter.Letter) {
		s.add(event{
			Kind: k, Consumer: letter.Consumer, ID: letter.Header(deadletter.UUIDHeader), Attempt: letter.Attempts,
			Payload: letter.Payload, Record: letter.Record,
		})
	}
}

func (svc *service) health() error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	return svc.client.Health(ctx)
}
