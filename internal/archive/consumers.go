package archive

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/mulligan/mulligan/deadletter"
)

// Consumer is one owner of letters in the archive.
type Consumer struct {
	// Key is what the tables, and [Store.Adopt], know it by.
	Key string
	deadletter.Owner
	Unresolved int
	// claimed is false until a config has said where it is. Till then its topic and
	// its kind of broker are what its letters say, and may be empty.
	claimed bool
}

func (c Consumer) String() string {
	text := "consumer " + c.Consumer
	if c.Topic != "" {
		text += fmt.Sprintf(" of topic %q", c.Topic)
	}
	if c.Broker.Kind != "" {
		text += " on " + c.Broker.Kind
	}
	if c.Broker.Address != "" {
		text += fmt.Sprintf(" at %q", c.Broker.Address)
	}
	return fmt.Sprintf("%s (%d unresolved)", text, c.Unresolved)
}

// consumersNamed returns all the consumers with that name.
func (s session) consumersNamed(ctx context.Context, name string) (all []Consumer, err error) {
	var c Consumer
	var topic, address, id []byte
	err = s.each(ctx, "SELECT name, consumer, topic, broker_kind, broker_address, broker_id, claimed, unresolved FROM mulligan_consumers WHERE consumer = ? ORDER BY name",
		[]any{name}, []any{&c.Key, &c.Consumer, &topic, &c.Broker.Kind, &address, &id, &c.claimed, &c.Unresolved}, func() error {
			c.Topic, c.Broker.Address, c.Broker.ID = string(topic), string(address), string(id)
			all = append(all, c)
			return nil
		})
	return all, err
}

// save adds c, or changes whose it is.
func (s session) save(ctx context.Context, c Consumer) error {
	_, err := s.exec(ctx, `INSERT INTO mulligan_consumers (name, consumer, topic, broker_kind, broker_address, broker_id, claimed) VALUES (?, ?, ?, ?, ?, ?, ?)
		ON CONFLICT (name) DO UPDATE SET topic = excluded.topic, broker_kind = excluded.broker_kind,
			broker_address = excluded.broker_address, broker_id = excluded.broker_id, claimed = excluded.claimed`,
		c.Key, c.Consumer, asBytes(c.Topic), c.Broker.Kind, asBytes(c.Broker.Address), asBytes(c.Broker.ID), c.claimed)
	return err
}

// newKey has a character that no consumer's name has.
func newKey(consumer string) string { return consumer + "@" + rand.Text()[:8] }

// choose finds owner among the consumers of its name. It returns the zero value
// if it is not there. An owner with no topic is known by its name alone.
func choose(all []Consumer, owner deadletter.Owner) (Consumer, error) {
	if owner.Topic == "" {
		if len(all) > 1 {
			return Consumer{}, fmt.Errorf("it has %d consumers named %s, of different topics or brokers: name one by its queue, with StoreOf", len(all), owner.Consumer)
		}
		return first(all), nil
	}
	broker := owner.Broker
	known := where(all, func(c Consumer) bool { return c.claimed && c.Topic == owner.Topic && c.Broker.Kind == broker.Kind })
	if same := where(known, func(c Consumer) bool { return broker.ID != "" && c.Broker.ID == broker.ID }); len(same) > 0 {
		return same[0], nil
	}
	atAddress := where(known, func(c Consumer) bool {
		return c.Broker.Address == broker.Address && (broker.Changeable || broker.ID == "" || c.Broker.ID == "")
	})
	switch {
	case broker.Unreachable && len(known) > 0 && len(atAddress) != 1:
		return Consumer{}, fmt.Errorf("which letters are those of consumer %s cannot be told until its broker answers", owner.Consumer)
	case len(atAddress) > 0:
		return atAddress[0], nil
	}
	return first(where(all, func(c Consumer) bool {
		sameTopic := c.Topic == owner.Topic || c.Topic == "" && len(all) == 1
		sameKind := c.Broker.Kind == broker.Kind || !slices.Contains(recordedKinds, broker.Kind) ||
			c.Broker.Kind == "" && !slices.ContainsFunc(all, func(other Consumer) bool { return other.Topic == c.Topic && other.Broker.Kind != "" })
		return !c.claimed && sameTopic && sameKind
	})), nil
}

func where(all []Consumer, keep func(Consumer) bool) []Consumer {
	return slices.DeleteFunc(slices.Clone(all), func(c Consumer) bool { return !keep(c) })
}

func first(all []Consumer) Consumer {
	if len(all) == 0 {
		return Consumer{}
	}
	return all[0]
}

// purpose says how much finding a store's consumer may change.
type purpose int

const (
	reading purpose = iota
	// writing adds the consumer, or claims it.
	writing
	// keeping also notes the broker's address. That is left to the process that fills
	// the archive, since an operator's may be a tunnel that leads elsewhere tomorrow.
	keeping
)

// updated returns what c, which may be the zero value, must become for owner's purpose.
func (c Consumer) updated(owner deadletter.Owner, p purpose) Consumer {
	switch {
	case p == reading:
	case owner.Topic == "":
		c.Consumer = owner.Consumer
	case !c.claimed || p == keeping && !owner.Broker.Unreachable:
		c.Consumer, c.Topic, c.claimed = owner.Consumer, owner.Topic, true
		c.Broker = deadletter.Broker{Kind: owner.Broker.Kind, Address: owner.Broker.Address, ID: owner.Broker.ID}
	}
	return c
}

// bound returns a view of s that has its consumer's key. A reader of a consumer
// that the archive does not have gets an empty key, which no letter has.
func (s *Store) bound(ctx context.Context, p purpose) (*Store, error) {
	if s.key != "" {
		return s, nil
	}
	owner, err := s.owner(ctx)
	if err != nil {
		return nil, fault("read", err)
	}
	found, err := s.archive.find(ctx, owner, p)
	if err != nil {
		return nil, err
	}
	view := *s
	view.key = found.Key
	return &view, nil
}

// owner goes by the queue that has been collected under the store's name, if it has no other.
func (s *Store) owner(ctx context.Context) (deadletter.Owner, error) {
	queue := s.queue
	if queue == nil {
		queues := s.archive.collectedAs(s.name)
		if len(queues) != 1 {
			return deadletter.Owner{Consumer: s.name}, nil
		}
		queue = queues[0]
	}
	owner := queue.Owner(ctx)
	if owner.Consumer == "" {
		return owner, errors.New("the queue is no consumer's: take it from the client's DeadLetters")
	}
	return owner, nil
}

func (a *Archive) find(ctx context.Context, owner deadletter.Owner, p purpose) (Consumer, error) {
	if err := a.file.check(); err != nil {
		return Consumer{}, fault("read", err)
	}
	lookUp := func(on session) (found Consumer, taken bool, err error) {
		all, err := on.consumersNamed(ctx, owner.Consumer)
		if err == nil {
			found, err = choose(all, owner)
		}
		return found, len(all) > 0, err
	}
	found, _, err := lookUp(a.pool())
	if err != nil && p != reading {
		return found, fault("write to", err)
	}
	if err != nil || found.updated(owner, p) == found {
		return found, fault("read", err)
	}
	err = a.transact(ctx, func(tx session) error {
		// This lock keeps two processes from each adding the consumer.
		var version int
		if err := tx.one(ctx, "UPDATE mulligan_schema SET version = version RETURNING version", nil, &version); err != nil {
			return err
		}
		now, taken, err := lookUp(tx)
		if err := cmp.Or(a.refuseNewer(version), err); err != nil {
			return err
		}
		found = now.updated(owner, p)
		if found.Key == "" && taken {
			found.Key = newKey(owner.Consumer)
		}
		found.Key = cmp.Or(found.Key, owner.Consumer)
		return tx.save(ctx, found)
	})
	return found, fault("write to", err)
}

// CheckOwner refuses a queue whose consumer has the name of this store's, and is
// another. [deadletter.Redrive] asks before it sends.
func (s *Store) CheckOwner(ctx context.Context, queue deadletter.Owned) error {
	if s.queue != nil {
		return nil
	}
	owner := queue.Owner(ctx)
	if owner.Consumer != s.name {
		return nil
	}
	own, err := s.bound(ctx, reading)
	if err != nil {
		return err
	}
	theirs, err := s.archive.find(ctx, owner, reading)
	if err == nil && theirs.Key != own.key {
		return fmt.Errorf("these letters are not those of consumer %s of topic %q on this broker, but of another with that name: take the store from StoreOf", s.name, owner.Topic)
	}
	return err
}
