package archive

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/mulligan/mulligan/deadletter"
)

// Summary describes the unresolved letters of a [Store].
type Summary struct {
	Unresolved int
	// Oldest is the earliest last failure or, where no letter says, the earliest
	// arrival. It is zero if there is no letter.
	Oldest time.Time
	// Seq is for [Store.AsOf].
	Seq Seq
}

// Summary is quick for a store with no filter, or with that of one group alone.
func (s *Store) Summary(ctx context.Context) (summary Summary, err error) {
	if s, err = s.bound(ctx, reading); err != nil {
		return summary, err
	}
	summary.Unresolved, summary.Seq, err = s.count(ctx)
	if err != nil || summary.Unresolved == 0 {
		return summary, err
	}
	oldest := int64(never)
	dated := s.unresolved(byTime).and("failed_at > ?", int64(never))
	err = s.reader().one(ctx, "SELECT failed_at FROM mulligan_letters WHERE "+dated.text+" ORDER BY failed_at LIMIT 1", dated.args, &oldest)
	if all := s.unresolved(byArrival); err == nil && oldest == never {
		err = s.reader().one(ctx, "SELECT arrived_at FROM mulligan_letters WHERE "+all.text+" ORDER BY seq LIMIT 1", all.args, &oldest)
	}
	summary.Oldest = timeOf(oldest)
	return summary, fault("read", err)
}

// CountResolved counts the resolved letters, and reads an index entry for each.
func (s *Store) CountResolved(ctx context.Context) (count int, err error) {
	if s, err = s.bound(ctx, reading); err != nil {
		return 0, err
	}
	where := s.matching("resolved_at IS NOT NULL")
	err = s.reader().one(ctx, "SELECT count(*) FROM mulligan_letters WHERE "+where.text, where.args, &count)
	return count, fault("read", err)
}

// count returns the number of letters, and the consumer's last arrival when they were counted.
func (s *Store) count(ctx context.Context) (count int, last Seq, err error) {
	if err := s.archive.file.check(); err != nil {
		return 0, 0, fault("read", err)
	}
	counter := s.countExpression()
	err = s.reader().one(ctx, "SELECT "+counter.text+", last_seq FROM mulligan_consumers WHERE name = ?", append(counter.args, s.key), &count, &last)
	return count, last, fault("read", err)
}

// countExpression is an expression for the number of letters. Where the counters have that
// number, it reads only the letters that came after s.asOf.
func (s *Store) countExpression() condition {
	ever := *s
	ever.asOf = math.MaxInt64
	later := condition{"consumer = ? AND resolved_at IS NULL AND seq > ?", []any{s.key, int64(s.asOf)}}
	kept := condition{text: "unresolved"}
	// Each filter adds arguments to the consumer's name.
	switch args := ever.unresolved(byTime).args[1:]; {
	case len(args) == 0:
	case len(args) == 1 && slices.ContainsFunc(s.filters, func(f deadletter.Filter) bool { return len(f.Groups) > 0 }):
		kept = condition{"coalesce((SELECT unresolved FROM mulligan_groups WHERE consumer = ? AND id = ?), 0)", []any{s.key, args[0]}}
		later = later.and("group_id = ?", args[0])
	default:
		where := s.unresolved(byTime)
		return condition{"(SELECT count(*) FROM mulligan_letters WHERE " + where.text + ")", where.args}
	}
	return condition{kept.text + " - (SELECT count(*) FROM mulligan_letters WHERE " + later.text + ")", append(kept.args, later.args...)}
}

// Groups returns the largest groups of all the consumer's unresolved letters,
// up to limit, and how many groups there are. It reads one letter of each, its
// latest, as the example, and ignores [Store.Where] and [Store.AsOf].
func (s *Store) Groups(ctx context.Context, limit int) (groups []deadletter.Group, total int, err error) {
	if s, err = s.bound(ctx, reading); err != nil {
		return nil, 0, err
	}
	const members = "FROM mulligan_letters l WHERE l.consumer = g.consumer AND l.group_id = g.id AND " + string(byGroup)
	var group deadletter.Group
	var first int64
	var latest []byte
	err = s.reader().each(ctx, `SELECT id, pattern, unresolved,
			coalesce((SELECT failed_at `+members+` AND failed_at > ? ORDER BY failed_at LIMIT 1), ?),
			(SELECT letter `+members+` ORDER BY failed_at DESC LIMIT 1)
		FROM (SELECT * FROM mulligan_groups WHERE consumer = ? ORDER BY unresolved DESC, id DESC LIMIT ?) g ORDER BY unresolved DESC, id DESC`,
		[]any{int64(never), int64(never), s.key, max(limit, 0)}, []any{&group.ID, &group.Pattern, &group.Count, &first, &latest}, func() error {
			example, err := restore(latest, nil)
			group.First, group.Last, group.ExampleID, group.ExampleError = timeOf(first), example.FailedAt, example.ID, example.Error
			groups = append(groups, group)
			return err
		})
	total = len(groups)
	if err == nil && total >= limit {
		err = s.reader().one(ctx, "SELECT count(*) FROM mulligan_groups WHERE consumer = ?", []any{s.key}, &total)
	}
	return groups, total, fault("read", err)
}

// arrivalRetention is how far back [Store.Arrivals] can see.
const arrivalRetention = 31 * 24 * time.Hour

// Arrivals counts the consumer's letters, resolved or not, by when they failed:
// in n spans of whole minutes, of which the first begins at from. It sees 31 days back.
func (s *Store) Arrivals(ctx context.Context, from time.Time, span time.Duration, n int) (_ []int, err error) {
	if s, err = s.bound(ctx, reading); err != nil {
		return nil, err
	}
	start, width := from.Truncate(time.Minute).UnixMilli(), max(span, time.Minute).Milliseconds()
	counts := make([]int, n)
	var minute int64
	var letters int
	err = s.reader().each(ctx, "SELECT minute, letters FROM mulligan_arrivals WHERE consumer = ? AND minute >= ? AND minute < ?",
		[]any{s.key, start, start + int64(n)*width}, []any{&minute, &letters}, func() error {
			counts[(minute-start)/width] += letters
			return nil
		})
	return counts, fault("read", err)
}
