package rabbitmq_test

import (
	"bytes"
	"fmt"
	"net"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers/rabbitmq"
	"github.com/mulligan/mulligan/deadletter"
)

// endsAtAck is a connection that closes in place of its first acknowledgement.
type endsAtAck struct{ net.Conn }

func (c endsAtAck) Write(data []byte) (int, error) {
	const sizeAndMethod = "\x00\x00\x00\x0d\x00\x3c\x00\x50"
	if bytes.Contains(data, []byte(sizeAndMethod)) {
		_ = c.Close()
	}
	return c.Conn.Write(data)
}

// killWhileCopying ends a listing between its first copies and the removal of their originals.
func (s *sandbox) killWhileCopying(name string, wantMessages int) {
	s.Helper()
	s.options = []rabbitmq.Option{rabbitmq.WithConfig(func(cfg *amqp.Config) {
		cfg.Dial = func(network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(s.Context(), network, address)
			return endsAtAck{conn}, err
		}
	})}
	_, err := deadletter.Select(s.Context(), s.storeIn(name), deadletter.Filter{})
	require.Error(s, err)
	s.options = nil
	s.await("the letters and their copies", func() bool {
		state := s.inspect(name)
		return state.Consumers == 0 && state.Messages == wantMessages
	})
}

func TestCopiesThatAKilledScanLeftBesideTheirOriginalsAreDropped(t *testing.T) {
	t.Parallel()
	const count = 6
	var want []string
	for i := range count {
		want = append(want, fmt.Sprintf("%06d", i))
	}
	afterwards := map[string]func(*sandbox, deadletter.Store){
		"list": func(s *sandbox, store deadletter.Store) {
			for range 3 {
				letters, coverage := s.list(store)
				assert.Empty(s, coverage.Shortfall)
				assert.Equal(s, want, slices.Sorted(slices.Values(numbers(letters))))
			}
		},
		"list one": func(s *sandbox, store deadletter.Store) {
			_, err := deadletter.Select(s.Context(), store, deadletter.Filter{Limit: 1})
			require.NoError(s, err)
			assert.Equal(s, count, s.inspect("letters").Messages)
		},
		"purge": func(s *sandbox, store deadletter.Store) {
			all, err := deadletter.SelectAll(s.Context(), store)
			require.NoError(s, err)
			result, err := deadletter.Purge(s.Context(), all, nil)
			require.NoError(s, err)
			assert.Equal(s, deadletter.Result{Selected: count, Done: count}, result)
			assert.Zero(s, s.inspect("letters").Messages)
		},
	}
	for name, check := range afterwards {
		for _, copiedBefore := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, copied before: %v", name, copiedBefore), func(t *testing.T) {
				t.Parallel()
				s := newSandbox(t)
				s.declareQueue("letters", limitedTo(5))
				for _, number := range want {
					msg := amqp.Publishing{Body: []byte(number)}
					if !copiedBefore {
						msg.Headers = amqp.Table{deadletter.UUIDHeader: number}
					}
					s.publishRaw("", "letters", msg)
				}
				store := s.storeIn("letters")
				s.list(store)
				if copiedBefore {
					s.list(store)
					s.list(store)
				}
				s.killWhileCopying("letters", count+2)
				check(s, store)
			})
		}
	}
}

func TestLettersThatAreAlikeAreNotTakenForDuplicates(t *testing.T) {
	t.Parallel()
	for name, headers := range map[string]amqp.Table{"with one id": {deadletter.UUIDHeader: "same"}, "with no id": nil} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t)
			s.declareQueue("letters", limitedTo(5))
			store := s.storeIn("letters")
			for round := 1; round <= 5; round++ {
				for range 3 {
					s.publishRaw("", "letters", amqp.Publishing{Headers: headers, Body: []byte("alike!")})
				}
				_, err := deadletter.Select(t.Context(), store, deadletter.Filter{Limit: round % 3})
				require.NoError(t, err)
				require.Equal(t, 3*round, s.inspect("letters").Messages)
			}
		})
	}
}

func TestALetterWithNoIDIsNeverTakenForTheOriginalOfAnIdenticalOne(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.declareQueue("letters", limitedTo(5))
	for range 2 {
		s.publishRaw("", "letters", amqp.Publishing{Body: []byte("alike!")})
	}
	store := s.storeIn("letters")
	s.list(store)
	s.killWhileCopying("letters", 4)
	letters, _ := s.list(store)
	assert.Len(t, letters, 4)
}
