package archive

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/mulligan/mulligan/deadletter"
)

// Collect moves the letters that are in queue now into the archive. Each is
// committed before it is removed, so a fault loses none. Another consumer's letters
// are skipped.
func (s *Store) Collect(ctx context.Context, queue deadletter.Store) (deadletter.Result, error) {
	all, err := deadletter.SelectAll(ctx, queue)
	if err != nil {
		return deadletter.Result{}, err
	}
	into, err := s.forLettersOf(ctx, queue)
	if err != nil {
		return deadletter.Result{}, errors.Join(err, all.Close(ctx))
	}
	return deadletter.Transfer(ctx, all, into)
}

// forLettersOf binds s. If that has only a name, and queue is of a consumer with
// that name, the name means that consumer from now on.
func (s *Store) forLettersOf(ctx context.Context, queue deadletter.Store) (*Store, error) {
	into := *s
	if owned, ok := queue.(deadletter.Owned); ok && s.queue == nil {
		if owner := owned.Owner(ctx); owner.Consumer == s.name {
			into.queue = owned
			s.archive.addCollected(owner, owned)
		}
	}
	if into.queue != nil && into.queue.Owner(ctx).Broker.Unreachable {
		return nil, errors.New("the broker has not said who it is, so its letters could be filed as another's")
	}
	bound, err := into.bound(ctx, collecting)
	if err == nil {
		s.archive.addWritten(bound.key)
	}
	return bound, err
}

func (a *Archive) addCollected(owner deadletter.Owner, queue deadletter.Owned) {
	if owner.Broker.Unreachable {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.collected == nil {
		a.collected = map[deadletter.Owner]deadletter.Owned{}
	}
	a.collected[owner] = queue
}

func (a *Archive) collectedAs(consumer string) (queues []deadletter.Owned) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for owner, queue := range a.collected {
		if owner.Consumer == consumer {
			queues = append(queues, queue)
		}
	}
	return queues
}

func (a *Archive) addWritten(key string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.written == nil {
		a.written = map[string]bool{}
	}
	a.written[key] = true
}

func (a *Archive) writtenKeys() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Sorted(maps.Keys(a.written))
}
