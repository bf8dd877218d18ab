package operatortest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/middleware"
	"github.com/mulligan/mulligan/retry"
)

const config = `
brokers:
  main: {url: %q, provision: true, partitions: 2}
consumers:
  billing: {topic: %s}
`

// service is a running consumer, billing, whose handler does as its ledger says.
type service struct {
	// name starts each of its payloads.
	name, topic, dir string
	hasArchive       bool
	drivers          []brokers.Driver
	ledger           ledger
	publisher        message.Publisher
	stop             func() error
	// serial numbers its payloads and files.
	serial atomic.Int32
}

// start takes an empty archiveURL for no archive.
func (s *service) start(t *testing.T, brokerURL, archiveURL string) {
	s.dir, s.hasArchive = t.TempDir(), archiveURL != ""
	text := fmt.Sprintf(config, brokerURL, s.topic)
	if s.hasArchive {
		text += fmt.Sprintf("archive: {url: %q}\n", archiveURL)
	}
	require.NoError(t, os.WriteFile(s.configFile(), []byte(text), 0o600))
	cfg, err := brokers.LoadConfig(s.configFile())
	require.NoError(t, err)
	opts := []brokers.Option{
		brokers.WithLogger(slog.New(slog.DiscardHandler)),
		brokers.OnDeadLetter(func(context.Context, deadletter.Letter) { s.ledger.noteWritten() }),
	}
	for _, driver := range s.drivers {
		opts = append(opts, driver)
	}
	client, err := brokers.Open(t.Context(), cfg, opts...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, client.Close()) })
	s.publisher, err = client.Publisher("main")
	require.NoError(t, err)
	subscriber, err := client.Subscriber("billing")
	require.NoError(t, err)
	router, err := message.NewRouter(message.RouterConfig{}, nil)
	require.NoError(t, err)
	router.AddConsumerHandler("billing", s.topic, subscriber, s.handle).AddMiddleware(middleware.Retry())

	ended := make(chan error, 1)
	go func() { ended <- router.Run(context.Background()) }()
	select {
	case <-router.Running():
	case err := <-ended:
		t.Fatalf("%s did not start: %v", s.name, err)
	}
	s.stop = sync.OnceValue(func() error { return errors.Join(router.Close(), <-ended) })
	t.Cleanup(func() { assert.NoError(t, s.stop()) })
}

func (s *service) configFile() string { return filepath.Join(s.dir, "mulligan.yaml") }

func (s *service) newFile() string { return filepath.Join(s.dir, fmt.Sprint("file-", s.serial.Add(1))) }

// newPayload has a fixed width, so that no payload contains another.
func (s *service) newPayload() string { return fmt.Sprintf("%s-%06d", s.name, s.serial.Add(1)) }

func (s *service) handle(msg *message.Message) error {
	if cause := s.ledger.deliver(string(msg.Payload)); cause != "" {
		return retry.Permanent(errors.New(cause))
	}
	return nil
}

// copiedRecord is what a producer sends that copies a retry's headers to other
// messages. Its id is the same in every service.
const copiedRecord = `{"v":1,"id":"5f0c2a9e41b7d3c86a1e90f4","topic":%q,"consumer":"billing","error":"copied","attempts":1}`

// publish returns once the orders are dead letters.
func (s *service) publish(ctx context.Context, orders []order) error {
	var payloads []string
	for _, o := range orders {
		msg := message.NewMessage(o.payload, []byte(o.payload))
		brokers.SetKey(msg, o.key)
		if o.sharesID {
			msg.Metadata.Set(deadletter.RecordHeader, fmt.Sprintf(copiedRecord, s.topic))
		}
		if err := s.publisher.Publish(s.topic, msg); err != nil {
			return err
		}
		payloads = append(payloads, o.payload)
	}
	return s.awaitDeliveries(ctx, payloads, 0)
}

// awaitDeliveries gives up as soon as the ledger has a fault, which may be why they do not come.
func (s *service) awaitDeliveries(ctx context.Context, payloads []string, redeliveries int) error {
	err := poll(ctx, func() bool { return s.ledger.hasReceived(payloads, redeliveries) || s.ledger.faultsSoFar() != nil })
	if err != nil {
		return fmt.Errorf("lost: the handler still waits for %v and %d redriven letters: %w", payloads, redeliveries, err)
	}
	return errors.Join(s.ledger.faultsSoFar()...)
}
