package cqrsconfig_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/components/cqrs"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/memory"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/middleware"
	"github.com/mulligan/mulligan/middleware/cqrsconfig"
	"github.com/mulligan/mulligan/retry"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type order struct{ Item string }

var (
	marshaler = cqrs.JSONMarshaler{GenerateName: cqrs.StructName}
	cfg       = brokers.Config{
		Brokers:   map[string]brokers.BrokerConfig{"main": {URL: "memory://", Provision: true}},
		Consumers: map[string]brokers.ConsumerConfig{"billing": {Topic: "orders", Retry: brokers.RetryConfig{MaxAttempts: new(2)}}},
	}
)

// service has one handler of orders, and notes its calls and dead letters.
type service struct {
	client *brokers.Client
	router *message.Router
	seen   chan string
}

func newService(t *testing.T) *service {
	s := &service{seen: make(chan string, 100)}
	var err error
	s.client, err = brokers.Open(t.Context(), cfg, memory.Driver(), brokers.WithLogger(slog.New(slog.DiscardHandler)),
		brokers.OnDeadLetter(func(_ context.Context, l deadletter.Letter) {
			s.seen <- fmt.Sprintf("%s after %d: %s", l.Reason, l.Attempts, l.Error)
		}))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.client.Close()) })
	s.router, err = message.NewRouter(message.RouterConfig{}, nil)
	require.NoError(t, err)
	s.router.AddMiddleware(middleware.Retry())
	return s
}

func (s *service) handle(ctx context.Context, o *order) error {
	s.seen <- fmt.Sprintf("%s, attempt %d", o.Item, retry.Attempt(ctx))
	if o.Item == "unicorn" {
		return errors.New("out of stock")
	}
	return nil
}

// deliver returns all that follows from msg.
func (s *service) deliver(t *testing.T, msg *message.Message) (seen []string) {
	pub, err := s.client.Publisher("main")
	require.NoError(t, err)
	require.NoError(t, pub.Publish("orders", msg))
	ctx, stop := context.WithTimeout(t.Context(), time.Hour)
	defer stop()
	require.NoError(t, s.router.Run(ctx))
	for len(s.seen) > 0 {
		seen = append(seen, <-s.seen)
	}
	return seen
}

var processors = map[string]func(t *testing.T, s *service, name string) error{
	"command": func(t *testing.T, s *service, name string) error {
		p, err := cqrs.NewCommandProcessorWithConfig(s.router, cqrsconfig.Commands(s.client, cfg, marshaler))
		require.NoError(t, err)
		return p.AddHandlers(cqrs.NewCommandHandler(name, s.handle))
	},
	"event": func(t *testing.T, s *service, name string) error {
		p, err := cqrs.NewEventProcessorWithConfig(s.router, cqrsconfig.Events(s.client, cfg, marshaler))
		require.NoError(t, err)
		return p.AddHandlers(cqrs.NewEventHandler(name, s.handle))
	},
	"group": func(t *testing.T, s *service, name string) error {
		p, err := cqrs.NewEventGroupProcessorWithConfig(s.router, cqrsconfig.Groups(s.client, cfg, marshaler))
		require.NoError(t, err)
		return p.AddHandlersGroup(name, cqrs.NewGroupEventHandler(s.handle))
	},
}

func TestWhatEachProcessorDoesWithAMessage(t *testing.T) {
	for behaviour, c := range map[string]struct {
		name, payload string
		want          []string
	}{
		"handles its own type": {"order", `{"Item":"lamp"}`, []string{"lamp, attempt 1"}},
		"skips another type":   {"refund", `{"Item":"lamp"}`, nil},
		"retries a failure":    {"order", `{"Item":"unicorn"}`, []string{"unicorn, attempt 1", "unicorn, attempt 2", "exhausted after 2: out of stock"}},
		"dead-letters a bad payload": {"order", `{"Item":`,
			[]string{"permanent after 1: unmarshal order: unexpected end of JSON input"}},
		"dead-letters a message with no name": {"", `{"Item":"lamp"}`,
			[]string{"permanent after 1: the message does not name its type: publish it through a command bus or an event bus"}},
	} {
		for processor, add := range processors {
			t.Run(processor+" "+behaviour, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					s := newService(t)
					require.NoError(t, add(t, s, "billing"))
					msg := message.NewMessage("1", []byte(c.payload))
					msg.Metadata.Set("name", c.name)
					assert.Equal(t, c.want, s.deliver(t, msg))
				})
			})
		}
	}
}

func TestAHandlerWithNoConsumerIsRefused(t *testing.T) {
	for processor, add := range processors {
		assert.ErrorContains(t, add(t, newService(t), "*main.Billing"), `unknown consumer "*main.Billing" (known: billing)`, processor)
	}
}
