package deadletter_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/storetest"
)

var errFault = errors.New("connection reset")

// roundTrip is how long each call to a fake takes, by synctest's clock.
const roundTrip = 10 * time.Millisecond

// fakeStore gives letters a page at a time, and fails where it is told to.
type fakeStore struct {
	// headsOnly hides each letter behind the older ones of its key.
	headsOnly bool
	pageSize  int
	// fault, if set, is asked before each call, with the name of the method.
	fault func(method string) error

	mu          sync.Mutex
	entries     []deadletter.Entry
	added, open int
}

func storeOf(t *testing.T, letters ...deadletter.Letter) *fakeStore {
	store := &fakeStore{pageSize: 10}
	storetest.Add(t, store, letters...)
	t.Cleanup(func() {
		if store.open != 0 {
			t.Errorf("%d cursors were left open", store.open)
		}
	})
	return store
}

// failFrom fails the nth call of a method, and all that follow.
func failFrom(method string, n int) func(string) error {
	return func(called string) error {
		if called != method {
			return nil
		}
		n--
		if n > 0 {
			return nil
		}
		return errFault
	}
}

func (s *fakeStore) call(ctx context.Context, method string, apply func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := ctx.Err()
	if err == nil && s.fault != nil {
		err = s.fault(method)
	}
	if err == nil {
		apply()
	}
	return err
}

func (s *fakeStore) Add(ctx context.Context, letters []deadletter.Letter) error {
	return s.call(ctx, "Add", func() {
		for _, letter := range letters {
			s.added++
			s.entries = append(s.entries, deadletter.Entry{Letter: letter, Handle: strconv.Itoa(s.added)})
		}
	})
}

func (s *fakeStore) Scan(ctx context.Context, _ deadletter.Access) (cursor deadletter.Cursor, err error) {
	err = s.call(ctx, "Scan", func() {
		s.open++
		cursor = &fakeCursor{store: s, unread: slices.Clone(s.entries), size: len(s.entries), added: s.added}
	})
	return cursor, err
}

// uuids names the letters that the store holds.
func (s *fakeStore) uuids() (uuids []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, entry := range s.entries {
		uuids = append(uuids, entry.Header(deadletter.UUIDHeader))
	}
	return uuids
}

type fakeCursor struct {
	store       *fakeStore
	unread      []deadletter.Entry
	size, added int
}

func (c *fakeCursor) Size() int { return c.size }

func (c *fakeCursor) Next(ctx context.Context) (page []deadletter.Entry, err error) {
	err = c.store.call(ctx, "Next", func() {
		c.unread = slices.DeleteFunc(c.unread, func(e deadletter.Entry) bool {
			if len(page) == c.store.pageSize || c.store.headsOnly && !c.isHead(e) {
				return false
			}
			page = append(page, e)
			return true
		})
	})
	if err == nil && page == nil {
		err = io.EOF
	}
	return page, err
}

func (c *fakeCursor) isHead(entry deadletter.Entry) bool {
	head := slices.IndexFunc(c.store.entries, func(e deadletter.Entry) bool { return slices.Equal(e.Key, entry.Key) })
	return c.store.entries[head].Handle == entry.Handle
}

func (c *fakeCursor) Shortfall() string {
	if len(c.unread) > 0 {
		return "heads only"
	}
	return ""
}

func (c *fakeCursor) Remove(ctx context.Context, entries []deadletter.Entry) error {
	time.Sleep(roundTrip)
	return c.store.call(ctx, "Remove", func() {
		for _, doomed := range entries {
			c.store.entries = slices.DeleteFunc(c.store.entries, func(e deadletter.Entry) bool { return e.Handle == doomed.Handle })
		}
	})
}

func (c *fakeCursor) Arrivals(ctx context.Context) (arrivals int, err error) {
	err = c.store.call(ctx, "Arrivals", func() { arrivals = c.store.added - c.added })
	return arrivals, err
}

func (c *fakeCursor) Close(ctx context.Context) error {
	return c.store.call(ctx, "Close", func() { c.store.open-- })
}
