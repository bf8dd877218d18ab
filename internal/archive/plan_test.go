package archive_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/archive"
	"github.com/mulligan/mulligan/internal/storetest"
)

// explainer connects to a database, and keeps the plan of each statement on the letters.
type explainer struct {
	t        *testing.T
	location string
	raw      *sql.DB
	plans    []string
}

type fullConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.QueryerContext
	driver.ExecerContext
}

type explainingConn struct {
	fullConn
	*explainer
}

func (e *explainer) Driver() driver.Driver { return e.raw.Driver() }

func (e *explainer) Connect(context.Context) (driver.Conn, error) {
	_, source := driverOf(e.location)
	conn, err := e.Driver().Open(source)
	if err != nil {
		return nil, err
	}
	return explainingConn{conn.(fullConn), e}, nil
}

func (c explainingConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	c.explain(query, args)
	return c.fullConn.QueryContext(ctx, query, args)
}

func (c explainingConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	c.explain(query, args)
	return c.fullConn.ExecContext(ctx, query, args)
}

func (e *explainer) explain(query string, named []driver.NamedValue) {
	if !strings.Contains(query, "mulligan_letters") {
		return
	}
	var args []any
	for _, arg := range named {
		args = append(args, arg.Value)
	}
	var step string
	verb, targets := "EXPLAIN ", []any{&step}
	if isSQLite(e.location) {
		verb, targets = "EXPLAIN QUERY PLAN ", []any{new(int), new(int), new(int), &step}
	}
	rows, err := e.raw.Query(verb+query, args...)
	require.NoError(e.t, err)
	defer rows.Close()
	for rows.Next() {
		require.NoError(e.t, rows.Scan(targets...))
		e.plans = append(e.plans, step)
	}
	require.NoError(e.t, rows.Err())
}

// SQLite has no statistics here, so it plans for three letters as for a million.
// PostgreSQL's plans depend on its own: -args -archive URL shows them for the
// benchmarks' letters.
func TestEachQueryUsesItsIndex(t *testing.T) {
	t.Parallel()
	location, letters := *existing, storetest.Letters("declined", 3)
	if location == "" {
		location = sqliteURL(t)
		storetest.Add(t, open(t, location).Store(benchConsumer), letters...)
	}
	a, ctx := open(t, location), t.Context()
	store := a.Store(benchConsumer)
	groups, _, err := store.Groups(ctx, 1)
	require.NoError(t, err)
	group := store.Where(deadletter.Filter{Groups: []string{groups[0].ID}})
	shown := group.AsOf(summary(t, store).Seq)
	page, err := group.Page(ctx, "", 1)
	require.NoError(t, err)
	scan := func(store *archive.Store) deadletter.Cursor {
		cursor, err := store.Scan(ctx, deadletter.ReadOnly)
		require.NoError(t, err)
		return cursor
	}
	byID, hour := shown.Where(only(letters...)), deadletter.Filter{Since: time.Now().Add(-time.Hour), Until: time.Now()}
	overAll, overGroup, overShown, overIDs, overHour := scan(store), scan(group), scan(shown), scan(byID), scan(group.Where(hour))
	absent := slices.Repeat([]deadletter.Entry{{Handle: "-1"}, {Handle: "-2"}}, 100)
	many := append(slices.Repeat([]deadletter.Letter{get(t, store, page.Items[0].ID).Letter}, 199), get(t, store, groups[0].ExampleID).Letter)

	e := &explainer{t: t, location: location, raw: rawDB(t, location)}
	require.NoError(t, a.Close())
	a.UseDB(sql.OpenDB(e))
	const primary, arrival, byTime, byGroup, resolved = "pkey", "by_arrival", "by_time", "by_group", "resolved"
	for name, c := range map[string]struct {
		run     func()
		indexes []string
		sorts   bool
	}{
		"get":             {run: func() { get(t, store, page.Items[0].ID) }, indexes: []string{primary}},
		"add":             {run: func() { storetest.Add(t, store, many...) }, indexes: []string{primary}},
		"resolve":         {run: func() { require.NoError(t, overAll.Remove(ctx, absent)) }, indexes: []string{arrival}},
		"scan":            {run: func() { _, _ = overAll.Next(ctx) }, indexes: []string{arrival}},
		"scan of a group": {run: func() { _, _ = overGroup.Next(ctx) }, indexes: []string{arrival}},
		"scan as of":      {run: func() { _, _ = overShown.Next(ctx) }, indexes: []string{arrival}},
		"scan of ids":     {run: func() { _, _ = overIDs.Next(ctx) }, indexes: []string{primary}, sorts: true},
		"scan of an hour": {run: func() { _, _ = overHour.Next(ctx) }, indexes: []string{arrival}},
		"count of ids":    {run: func() { scan(byID) }, indexes: []string{primary}},
		"page of ids":     {run: func() { must(byID.Page(ctx, "", 50)) }, indexes: []string{primary}, sorts: true},
		"summary":         {run: func() { summary(t, store) }, indexes: []string{arrival, byTime}},
		"summary as of":   {run: func() { summary(t, shown) }, indexes: []string{arrival, byGroup}},
		"groups":          {run: func() { _, _, _ = store.Groups(ctx, 50) }, indexes: []string{byGroup}},
		"page":            {run: func() { must(store.Page(ctx, page.Next, 50)) }, indexes: []string{byTime}},
		"page of a group": {run: func() { must(shown.Page(ctx, page.Next, 50)) }, indexes: []string{byGroup}},
		"resolved":        {run: func() { must(store.Resolved(ctx, page.Next, 50)) }, indexes: []string{resolved}},
		"trim":            {run: func() { must(store.Trim(ctx, time.Unix(0, 0))) }, indexes: []string{primary, resolved, primary}},
	} {
		e.plans = nil
		c.run()
		plan := strings.ReplaceAll(strings.Join(e.plans, "\n"), "sqlite_autoindex_mulligan_letters_1", "mulligan_letters_pkey")
		t.Logf("%s:\n%s", name, plan)
		if !isSQLite(location) {
			continue
		}
		var used []string
		for _, match := range regexp.MustCompile(`mulligan_letters_(\w+) \(consumer=\?`).FindAllStringSubmatch(plan, -1) {
			used = append(used, match[1])
		}
		assert.ElementsMatch(t, c.indexes, slices.Compact(used), name)
		assert.NotRegexp(t, `mulligan_letters_\w+ \(consumer=\?\)`, plan, name)
		assert.NotContains(t, plan, "SCAN mulligan_letters", name)
		if !c.sorts {
			assert.NotContains(t, plan, "TEMP B-TREE", name)
		}
	}
}
