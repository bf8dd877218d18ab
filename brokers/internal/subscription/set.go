package subscription

import (
	"errors"
	"maps"
	"slices"
	"sync"
)

// Set owns subscriptions. Its zero value is empty and open.
type Set struct {
	mu      sync.Mutex
	closed  bool
	members map[*Subscription]struct{}
}

// Add reports false, and adds nothing, once the set is closed.
func (set *Set) Add(s *Subscription) bool {
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.closed {
		return false
	}
	if set.members == nil {
		set.members = map[*Subscription]struct{}{}
	}
	set.members[s] = struct{}{}
	return true
}

// Remove is for a subscription that has ended.
func (set *Set) Remove(s *Subscription) {
	set.mu.Lock()
	defer set.mu.Unlock()
	delete(set.members, s)
}

// List returns the subscriptions, in no order.
func (set *Set) List() []*Subscription {
	set.mu.Lock()
	defer set.mu.Unlock()
	return slices.Collect(maps.Keys(set.members))
}

// Close stops the subscriptions, and waits for them to end.
func (set *Set) Close() error {
	set.mu.Lock()
	set.closed = true
	set.mu.Unlock()

	members := set.List()
	for _, s := range members {
		s.stop()
	}
	var errs []error
	for _, s := range members {
		<-s.ended
		errs = append(errs, s.err)
	}
	return errors.Join(errs...)
}
