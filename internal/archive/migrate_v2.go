package archive

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/mulligan/mulligan/deadletter"
)

// recordedKinds are the kinds of broker that a record's origin tells apart.
var recordedKinds = []string{"kafka", "rabbitmq", "sqs"}

// recordedOwner is where a letter's own record says that it failed. Any part may be empty.
type recordedOwner struct{ consumer, topic, kind string }

// recordedOwnerOf is empty for a letter that says too little, and names no consumer for one
// of the consumer that it is filed under.
func recordedOwnerOf(envelope []byte, filedUnder string) (s recordedOwner) {
	letter, err := restore(envelope, nil)
	if err != nil || letter.Topic == "" {
		return recordedOwner{}
	}
	// Other tools have their own names for consumers.
	if letter.Format == "" && letter.Consumer != filedUnder {
		// A consumer's own letters always say where they return to.
		if letter.ReturnTo == "" || !consumerName.MatchString(letter.Consumer) {
			return recordedOwner{}
		}
		s.consumer = letter.Consumer
	}
	switch origin := letter.Origin; {
	case origin.Partition != nil:
		s.kind = "kafka"
	case origin.Exchange != "" || origin.RoutingKey != "":
		s.kind = "rabbitmq"
	case origin.MessageID != "" && letter.Format == "":
		s.kind = "sqs"
	}
	s.topic = letter.Topic
	return s
}

var consumerName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,255}$`)

// splitConsumers ends the migration to version 2. Version 1 knew a consumer by
// its name alone, so one name may hold the letters of several services.
func splitConsumers(ctx context.Context, tx executor) error {
	ids := map[string]map[recordedOwner][]string{}
	var name, id string
	var envelope []byte
	// With no condition, the letters are read in the order in which they lie on the disk.
	err := tx.each(ctx, "SELECT consumer, id, letter FROM mulligan_letters", nil, []any{&name, &id, &envelope}, func() error {
		if ids[name] == nil {
			ids[name] = map[recordedOwner][]string{}
		}
		s := recordedOwnerOf(envelope, name)
		ids[name][s] = append(ids[name][s], id)
		return nil
	})
	for name, bySource := range ids {
		if err == nil {
			err = split(ctx, tx, name, mergeVague(bySource))
		}
	}
	return err
}

// mergeVague joins the letters that say too little to others, where only one group could be meant.
func mergeVague(ids map[recordedOwner][]string) map[recordedOwner][]string {
	join := func(vague recordedOwner, couldBe func(recordedOwner) bool) {
		others := slices.DeleteFunc(slices.Collect(maps.Keys(ids)), func(s recordedOwner) bool { return s == vague || !couldBe(s) })
		if len(others) == 1 && ids[vague] != nil {
			ids[others[0]] = append(ids[others[0]], ids[vague]...)
			delete(ids, vague)
		}
	}
	for _, vague := range slices.Collect(maps.Keys(ids)) {
		if vague.kind == "" && vague.topic != "" {
			join(vague, func(s recordedOwner) bool { return s.consumer == vague.consumer && s.topic == vague.topic })
		}
	}
	join(recordedOwner{}, func(s recordedOwner) bool { return s.consumer == "" })
	return ids
}

// split gives each part of a name's letters a consumer of its own. The largest keeps
// the key, and so need not move.
func split(ctx context.Context, tx executor, name string, parts map[recordedOwner][]string) error {
	for i, s := range slices.SortedFunc(maps.Keys(parts), func(a, b recordedOwner) int { return cmp.Compare(len(parts[b]), len(parts[a])) }) {
		c := Consumer{Key: name, Owner: deadletter.Owner{Broker: deadletter.Broker{Kind: s.kind}, Topic: s.topic, Consumer: cmp.Or(s.consumer, name)}}
		if s.consumer != "" {
			c.filedUnder = name
		}
		if i > 0 {
			c.Key = newKey(c.Consumer)
		}
		err := tx.save(ctx, c)
		if err == nil && i > 0 {
			err = move(ctx, tx, parts[s], name, c.Key)
		}
		if err != nil {
			return err
		}
	}
	if len(parts) == 1 {
		return nil
	}
	return recount(ctx, tx, name, name)
}

func move(ctx context.Context, tx executor, ids []string, from, to string) error {
	for chunk := range slices.Chunk(ids, lookupSize) {
		moved := among(condition{"consumer = ?", []any{to, from}}, "id", chunk, asBytes)
		if _, err := tx.exec(ctx, "UPDATE mulligan_letters SET consumer = ? WHERE "+moved.text, moved.args...); err != nil {
			return err
		}
	}
	return recount(ctx, tx, to, from)
}

// recount makes the counts of the consumer key anew, from its letters and the
// patterns of the consumer that it was split from. An alert that was out is repeated.
func recount(ctx context.Context, tx executor, key, from string) error {
	const at = "CASE WHEN failed_at > ? AND failed_at < arrived_at THEN failed_at ELSE arrived_at END"
	for _, statement := range []condition{
		{`INSERT INTO mulligan_groups (consumer, id, pattern, unresolved) SELECT CAST(? AS TEXT), id, pattern, 0 FROM mulligan_groups WHERE consumer = ?
			ON CONFLICT (consumer, id) DO NOTHING`, []any{key, from}},
		{`UPDATE mulligan_groups SET unresolved = (SELECT count(*) FROM mulligan_letters l
			WHERE l.consumer = mulligan_groups.consumer AND l.group_id = mulligan_groups.id AND ` + string(byGroup) + `) WHERE consumer = ?`, []any{key}},
		{"DELETE FROM mulligan_groups WHERE consumer = ? AND unresolved = 0", []any{key}},
		{"DELETE FROM mulligan_arrivals WHERE consumer = ?", []any{key}},
		{`INSERT INTO mulligan_arrivals (consumer, minute, letters) SELECT consumer, minute, count(*)
			FROM (SELECT consumer, ` + at + ` / ? * ? AS minute FROM mulligan_letters WHERE consumer = ?) l GROUP BY consumer, minute`,
			[]any{int64(never), time.Minute.Milliseconds(), time.Minute.Milliseconds(), key}},
		{`UPDATE mulligan_consumers SET alerted = FALSE, last_seq = (SELECT last_seq FROM mulligan_consumers WHERE name = ?),
			unresolved = (SELECT coalesce(sum(unresolved), 0) FROM mulligan_groups WHERE consumer = ?) WHERE name = ?`, []any{from, key, key}},
	} {
		if _, err := tx.exec(ctx, statement.text, statement.args...); err != nil {
			return err
		}
	}
	return nil
}
