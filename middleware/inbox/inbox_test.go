package inbox_test

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/middleware"
	"github.com/mulligan/mulligan/middleware/inbox"
	"github.com/mulligan/mulligan/retry"
)

var errDeclined = errors.New("declined")

func TestCopiesTakeEffectOnceForEachConsumer(t *testing.T) {
	onBothDatabases(t, func(s *service) {
		s.connect("retry: {max_attempts: 1}")
		once := s.inbox(inbox.Config{})
		s.handle("billing", count, middleware.Retry(), once.Middleware)
		s.handle("mail", count, middleware.Retry(), once.Middleware)
		var msgs []*message.Message
		for i := range 90 {
			msgs = append(msgs, order(fmt.Sprint(i/3)))
		}
		s.run(msgs, "billing", "mail")
		assert.Equal(s, 2*30, s.rows("counted"))
		assert.Empty(s, s.letters)
	})
}

func TestTwoServicesWithOneDatabaseEachHandleAMessage(t *testing.T) {
	onBothDatabases(t, func(s *service) {
		for _, s.name = range []string{"shop", "bank", "shop"} {
			s.connect("")
			s.handle("billing", count, middleware.Retry(), s.inbox(inbox.Config{}).Middleware)
			s.run([]*message.Message{order("1")}, "billing")
		}
		assert.Equal(s, 2, s.rows("counted"))
	})
}

func TestProcessesThatStartAndWorkAtOnceShareTheKeys(t *testing.T) {
	onBothDatabases(t, func(s *service) {
		var processes sync.WaitGroup
		for range 4 {
			db := s.open()
			processes.Go(func() {
				once, err := inbox.New(s.Context(), db, inbox.Config{})
				if !assert.NoError(s, err) {
					return
				}
				for i := range 20 {
					_, err := once.Middleware(count)(order(fmt.Sprint(i)))
					assert.NoError(s, err)
				}
			})
		}
		processes.Wait()
		assert.Equal(s, 20, s.rows("counted"))
	})
}

func TestAFailedCallLeavesNeitherItsWritesNorItsKey(t *testing.T) {
	for name, fail := range map[string]func(*message.Message) error{
		"error": func(*message.Message) error { return errDeclined },
		"panic": func(*message.Message) error { panic("oh no") },
		"nack": func(msg *message.Message) error {
			msg.Nack()
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBothDatabases(t, func(s *service) {
				s.connect("retry: {immediate_retries: 1}")
				var calls atomic.Int32
				s.handle("billing", func(msg *message.Message) ([]*message.Message, error) {
					_, err := count(msg)
					if calls.Add(1) <= 3 {
						return nil, fail(msg)
					}
					return nil, err
				}, middleware.Retry(), s.inbox(inbox.Config{}).Middleware)
				s.run([]*message.Message{order("1")}, "billing")
				assert.EqualValues(s, 4, calls.Load())
				assert.Equal(s, 1, s.rows("counted"))
				assert.Empty(s, s.letters)
			})
		})
	}
}

func TestACallThatHangsGivesUpTheDatabaseWithItsContext(t *testing.T) {
	onBothDatabases(t, func(s *service) {
		once := s.inbox(inbox.Config{})
		ctx, timeOut := context.WithCancel(s.Context())
		written, unhang, result := make(chan struct{}), make(chan struct{}), make(chan error)
		go func() {
			_, err := once.Middleware(func(msg *message.Message) ([]*message.Message, error) {
				_, err := count(msg)
				close(written)
				<-unhang
				return nil, err
			})(message.NewMessageWithContext(ctx, "1", nil))
			result <- err
		}()
		<-written
		if s.driver == "sqlite" {
			late, cancel := context.WithTimeout(s.Context(), time.Millisecond)
			defer cancel()
			_, err := once.Middleware(count)(message.NewMessageWithContext(late, "2", nil))
			_, deferred := retry.DeferredFor(err)
			assert.True(s, deferred, "a message that never had its turn: %v", err)
		}

		timeOut()
		_, err := once.Middleware(count)(order("1"))
		require.NoError(s, err)
		close(unhang)
		assert.Error(s, <-result)
		assert.Equal(s, 1, s.rows("counted"))
	})
}

// flakyPublisher refuses its first call.
type flakyPublisher struct {
	calls     atomic.Int32
	published chan *message.Message
}

func (p *flakyPublisher) Publish(_ string, msgs ...*message.Message) error {
	if p.calls.Add(1) == 1 {
		return errDeclined
	}
	for _, msg := range msgs {
		p.published <- msg
	}
	return nil
}

func (*flakyPublisher) Close() error { return nil }

func invoice() *message.Message {
	msg := message.NewMessage("invoice-1", []byte("\x00\xff"))
	msg.Metadata.Set("signature", "\xfe\x00")
	return msg
}

func assertIsInvoice(s *service, replayed *message.Message) {
	delete(replayed.Metadata, "mulligan-inbox-replayed")
	assert.True(s, invoice().Equals(replayed))
}

func TestOutputThatComesBackWithItsKeyIsADeadLetterAndNoLoop(t *testing.T) {
	onBothDatabases(t, func(s *service) {
		s.connect("")
		publisher, err := s.client.Publisher("main")
		require.NoError(s, err)
		s.router.AddHandler("billing", "orders", s.subscriber("billing"), "orders", publisher, func(msg *message.Message) ([]*message.Message, error) {
			return []*message.Message{msg.Copy()}, nil
		}).AddMiddleware(middleware.Retry(), s.inbox(inbox.Config{}).Middleware)
		s.run([]*message.Message{order("1")}, "billing")
		assert.Contains(s, s.onlyLetter().Error, "give the output a UUID")
	})
}

func TestOutputThatWasNotPublishedIsPublishedByTheRetry(t *testing.T) {
	onBothDatabases(t, func(s *service) {
		s.connect("")
		publisher := &flakyPublisher{published: make(chan *message.Message, 10)}
		s.router.AddHandler("billing", "orders", s.subscriber("billing"), "invoices", publisher, func(msg *message.Message) ([]*message.Message, error) {
			_, err := count(msg)
			return []*message.Message{invoice()}, err
		}).AddMiddleware(middleware.Retry(), s.inbox(inbox.Config{}).Middleware)
		s.run([]*message.Message{order("1")}, "billing")
		assert.Equal(s, 1, s.rows("counted"))
		require.Len(s, publisher.published, 1)
		assertIsInvoice(s, <-publisher.published)
	})
}

func TestAStoredRowKeepsFormatVersion1(t *testing.T) {
	onBothDatabases(t, func(s *service) {
		schema, err := os.ReadFile("testdata/v1/schema.sql")
		require.NoError(s, err)
		inHex, err := os.ReadFile("testdata/v1/output.gob.hex")
		require.NoError(s, err)
		output, err := hex.DecodeString(strings.TrimSpace(string(inHex)))
		require.NoError(s, err)
		_, err = s.db.Exec(string(schema))
		require.NoError(s, err)
		digest := sha256.Sum256([]byte("1"))
		_, err = s.db.Exec("INSERT INTO mulligan_inbox VALUES ('orders-billing', $1, $2, $3)", digest[:], time.Now().Unix()+3600, output)
		require.NoError(s, err)

		s.connect("")
		publisher := &flakyPublisher{published: make(chan *message.Message, 10)}
		s.router.AddHandler("billing", "orders", s.subscriber("billing"), "invoices", publisher, count).
			AddMiddleware(middleware.Retry(), s.inbox(inbox.Config{}).Middleware)
		s.run([]*message.Message{order("1")}, "billing")
		assert.Zero(s, s.rows("counted"))
		require.Len(s, publisher.published, 1)
		assertIsInvoice(s, <-publisher.published)
	})
}

func TestAKeyMayBeAnyTextButNone(t *testing.T) {
	onBothDatabases(t, func(s *service) {
		handler := s.inbox(inbox.Config{Key: func(msg *message.Message) (string, error) { return msg.UUID, nil }}).Middleware(count)
		long := strings.Repeat("k", 1<<20)
		for _, key := range []string{"\x00\xff", "\x00\xfe", "'); --", long + "1", long + "2", long + "2"} {
			_, err := handler(message.NewMessage(key, nil))
			require.NoError(s, err)
		}
		_, err := handler(message.NewMessage("", nil))
		assert.True(s, retry.IsPermanent(err))
		assert.ErrorContains(s, err, "empty key")
		assert.Equal(s, 5, s.rows("counted"))
	})
}

func TestOldKeysAreRemovedAndNoOthers(t *testing.T) {
	onBothDatabases(t, func(s *service) {
		handler := s.inbox(inbox.Config{}).Middleware(count)
		tx, err := s.db.Begin()
		require.NoError(s, err)
		for i := range 1505 {
			expires := time.Now().Add(-time.Minute)
			if i < 5 {
				expires = time.Now().Add(time.Hour)
			}
			_, err := tx.Exec("INSERT INTO mulligan_inbox VALUES ('other', $1, $2, NULL)", []byte(fmt.Sprint(i)), expires.Unix())
			require.NoError(s, err)
		}
		require.NoError(s, tx.Commit())

		for i, left := range []int{505 + 1, 5 + 2} {
			_, err := handler(order(fmt.Sprint(i)))
			require.NoError(s, err)
			assert.Equal(s, left, s.rows("mulligan_inbox"))
		}
		var expires int64
		require.NoError(s, s.db.QueryRow("SELECT max(expires_at) FROM mulligan_inbox").Scan(&expires))
		assert.WithinDuration(s, time.Now().Add(30*24*time.Hour), time.Unix(expires, 0), time.Hour)
	})
}

func TestAWrongWiringCommitsNothingAndNamesTheCure(t *testing.T) {
	batch := middleware.Batch(10, 0, func(context.Context, []*message.Message) error { return nil })
	for cure, wire := range map[string]func(*service, *inbox.Inbox){
		"must come after middleware.Retry": func(s *service, once *inbox.Inbox) {
			s.handle("billing", count, once.Middleware, middleware.Retry())
		},
		"leave the inbox out": func(s *service, once *inbox.Inbox) {
			s.handle("billing", func(msg *message.Message) ([]*message.Message, error) { return nil, batch(msg) }, middleware.Retry(), once.Middleware)
		},
	} {
		t.Run(cure, func(t *testing.T) {
			onBothDatabases(t, func(s *service) {
				s.connect("")
				wire(s, s.inbox(inbox.Config{}))
				s.run([]*message.Message{order("1")}, "billing")
				letter := s.onlyLetter()
				assert.Contains(s, letter.Error, cure)
				assert.Equal(s, deadletter.ReasonPermanent, letter.Reason)
				assert.Zero(s, s.rows("mulligan_inbox"))
			})
		})
	}
}

func TestInProcessMustComeFirst(t *testing.T) {
	onBothDatabases(t, func(s *service) {
		inProcess, err := middleware.InProcess(middleware.InProcessConfig{Publisher: &flakyPublisher{}})
		require.NoError(s, err)
		once := s.inbox(inbox.Config{})
		_, err = once.Middleware(inProcess(count))(order("1"))
		assert.ErrorContains(s, err, "add it before the inbox's middleware")
		for range 2 {
			_, err = inProcess(once.Middleware(count))(order("1"))
			require.NoError(s, err)
		}
		assert.Equal(s, 1, s.rows("counted"))
	})
}
