package archive

import (
	"context"
	"fmt"
	"slices"

	"github.com/mulligan/mulligan/deadletter"
)

// Namesakes returns the other consumers with the name of this one.
func (s *Store) Namesakes(ctx context.Context) ([]Consumer, error) {
	_, others, err := s.namesakes(ctx)
	return others, err
}

// Strays returns the namesakes whose unresolved letters may be this consumer's:
// those of its topic on what seems another broker, and those that no config has claimed.
func (s *Store) Strays(ctx context.Context) ([]Consumer, error) {
	owner, others, err := s.namesakes(ctx)
	return where(others, func(c Consumer) bool { return c.Unresolved > 0 && (!c.claimed || c.Topic == owner.Topic) }), err
}

func (s *Store) namesakes(ctx context.Context) (owner deadletter.Owner, others []Consumer, err error) {
	if owner, err = s.owner(ctx); err != nil {
		return owner, nil, fault("read", err)
	}
	all, err := s.reader().consumersNamed(ctx, owner.Consumer)
	if err != nil {
		return owner, nil, fault("read", err)
	}
	own, err := choose(all, owner)
	if err != nil {
		return owner, nil, fault("read", err)
	}
	return owner, where(all, func(c Consumer) bool { return c.Key != own.Key }), nil
}

// Adopt makes all the letters of a namesake this consumer's, the resolved ones
// too, and returns how many were unresolved. After a fault, call it again.
func (s *Store) Adopt(ctx context.Context, key string) (int, error) {
	s, err := s.bound(ctx, writing)
	if err != nil {
		return 0, err
	}
	others, err := s.Namesakes(ctx)
	if err != nil {
		return 0, err
	}
	if !slices.ContainsFunc(others, func(c Consumer) bool { return c.Key == key }) {
		return 0, fmt.Errorf("the archive has no other consumer of that name with the key %q", key)
	}
	from := s.archive.Store("")
	from.key = key
	all, err := deadletter.SelectAll(ctx, from)
	if err != nil {
		return 0, err
	}
	result, err := deadletter.Transfer(ctx, all, s)
	if err != nil {
		return result.Done, err
	}
	return result.Done, s.write(ctx, func(l *ledger) error {
		var last int64
		if err := l.one(ctx, "SELECT last_seq FROM mulligan_consumers WHERE name = ?", []any{key}, &last); err != nil {
			return err
		}
		const resolved = " WHERE consumer = ? AND resolved_at IS NOT NULL"
		_, err := l.exec(ctx, "UPDATE mulligan_letters SET consumer = ?, seq = seq + ?"+resolved+" AND seq <= ?"+
			" AND NOT EXISTS (SELECT 1 FROM mulligan_letters own WHERE own.consumer = ? AND own.id = mulligan_letters.id)", s.key, l.lastSeq, key, last, s.key)
		if err != nil {
			return err
		}
		l.lastSeq += last
		// What is left are the rows that have just been copied.
		_, err = l.exec(ctx, "DELETE FROM mulligan_letters"+resolved+" AND resolution = ? AND seq <= ?", key, string(Removed), last)
		return err
	})
}
