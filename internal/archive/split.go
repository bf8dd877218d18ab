package archive

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/mulligan/mulligan/deadletter"
)

// recordedKinds are the kinds of broker that a record's origin tells apart.
var recordedKinds = []string{"kafka", "rabbitmq", "sqs"}

// source is where a letter's own record says that it failed. Either part may be empty.
type source struct {
	topic, kind string
	// doubtful is set for a letter that was imported from a consumer of another name.
	doubtful bool
}

func sourceOf(envelope []byte, consumer string) source {
	letter, err := restore(envelope, nil)
	if err != nil {
		return source{doubtful: true}
	}
	s := source{topic: letter.Topic, doubtful: letter.Topic == "" || letter.Format == "" && letter.Consumer != consumer}
	switch origin := letter.Origin; {
	case s.doubtful:
	case origin.Partition != nil:
		s.kind = "kafka"
	case origin.Exchange != "" || origin.RoutingKey != "":
		s.kind = "rabbitmq"
	case origin.MessageID != "" && letter.Format == "":
		s.kind = "sqs"
	}
	return s
}

// splitConsumers ends the migration to version 2. Version 1 knew a consumer by
// its name alone, so one name may hold the letters of several services.
func splitConsumers(ctx context.Context, tx session) error {
	var names []string
	var name string
	err := tx.each(ctx, "SELECT name FROM mulligan_consumers", nil, []any{&name}, func() error {
		names = append(names, name)
		return nil
	})
	for i := 0; err == nil && i < len(names); i++ {
		err = split(ctx, tx, names[i])
	}
	return err
}

func split(ctx context.Context, tx session, name string) error {
	counts := map[source]int{}
	err := eachSource(ctx, tx, name, func(ids map[source][]string) error {
		for s := range ids {
			counts[s] += len(ids[s])
		}
		return nil
	})
	if err != nil {
		return err
	}

	homes := homesOf(counts)
	sizes := map[source]int{}
	for s, home := range homes {
		sizes[home] += counts[s]
	}
	// The largest part keeps the key, and so need not move.
	keys := map[source]string{}
	for i, home := range slices.SortedFunc(maps.Keys(sizes), func(a, b source) int { return cmp.Compare(sizes[b], sizes[a]) }) {
		keys[home] = name
		if i > 0 {
			keys[home] = newKey(name)
		}
		owner := deadletter.Owner{Broker: deadletter.Broker{Kind: home.kind}, Topic: home.topic, Consumer: name}
		if err := tx.save(ctx, Consumer{Key: keys[home], Owner: owner}); err != nil {
			return err
		}
	}
	if len(keys) <= 1 {
		return nil
	}

	err = eachSource(ctx, tx, name, func(ids map[source][]string) (err error) {
		for s := range ids {
			if key := keys[homes[s]]; key != name && err == nil {
				moved := among(condition{"consumer = ?", []any{key, name}}, "id", ids[s], asBytes)
				_, err = tx.exec(ctx, "UPDATE mulligan_letters SET consumer = ? WHERE "+moved.text, moved.args...)
			}
		}
		return err
	})
	for _, key := range keys {
		if key != name && err == nil {
			err = recount(ctx, tx, key, name)
		}
	}
	if err != nil {
		return err
	}
	return recount(ctx, tx, name, name)
}

// homesOf says with which letters those of each source go. One that says too
// little joins others only where a single group could be meant.
func homesOf(counts map[source]int) map[source]source {
	kinds := map[string][]string{}
	for s := range counts {
		if s.doubtful {
			continue
		}
		if kinds[s.topic] == nil {
			kinds[s.topic] = []string{}
		}
		if s.kind != "" {
			kinds[s.topic] = append(kinds[s.topic], s.kind)
		}
	}
	homes := map[source]source{}
	for s := range counts {
		home := source{topic: s.topic, kind: s.kind}
		if kinds[s.topic] == nil {
			home.topic = ""
			if len(kinds) == 1 {
				home.topic = slices.Collect(maps.Keys(kinds))[0]
			}
		}
		if only := kinds[home.topic]; home.kind == "" && len(only) == 1 {
			home.kind = only[0]
		}
		homes[s] = home
	}
	return homes
}

// eachSource gives visit the ids of a consumer's letters, some at a time, by their source.
func eachSource(ctx context.Context, tx session, name string, visit func(map[source][]string) error) error {
	const step = 1000
	for after, read := "", step; read == step; {
		ids := map[source][]string{}
		var envelope []byte
		read = 0
		err := tx.each(ctx, "SELECT id, letter FROM mulligan_letters WHERE consumer = ? AND id > ? ORDER BY id LIMIT ?",
			[]any{name, asBytes(after), step}, []any{&after, &envelope}, func() error {
				s := sourceOf(envelope, name)
				ids[s] = append(ids[s], after)
				read++
				return nil
			})
		if err == nil {
			err = visit(ids)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// recount makes the counts of the consumer key anew, from its letters and the
// patterns of the consumer that it was split from. An alert that was out is repeated.
func recount(ctx context.Context, tx session, key, from string) error {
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
