package archive_test

import (
	"bytes"
	"database/sql"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/archive"
	"github.com/mulligan/mulligan/internal/storetest"
	"github.com/mulligan/mulligan/internal/testbrokers"
	"github.com/mulligan/mulligan/internal/testbrokers/tcpproxy"
)

// rawDB connects without the archive's help.
func rawDB(t *testing.T, location string) *sql.DB {
	db, err := sql.Open(driverOf(location))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	return db
}

func driverOf(location string) (name, source string) {
	if path, ok := strings.CutPrefix(location, "sqlite://"); ok {
		return "sqlite", path
	}
	return "pgx", location
}

func TestOpenExistingCreatesNothing(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, location string) {
		refused := func() {
			_, err := archive.OpenExisting(t.Context(), location)
			require.ErrorIs(t, err, archive.ErrNotCreated)
		}
		refused()
		if _, path := driverOf(location); isSQLite(location) {
			require.NoFileExists(t, path)
			require.NoError(t, os.WriteFile(path, nil, 0o600))
			refused()
			content, err := os.ReadFile(path)
			require.NoError(t, err)
			assert.Zero(t, len(content))
		} else {
			var tables int
			require.NoError(t, rawDB(t, location).QueryRow("SELECT count(*) FROM pg_tables WHERE schemaname = current_schema").Scan(&tables))
			assert.Zero(t, tables)
		}

		letters := storetest.Letters("declined", 1)
		storetest.Add(t, open(t, location).Store("billing"), letters...)
		a, err := archive.OpenExisting(t.Context(), location)
		require.NoError(t, err)
		defer a.Close()
		requireLetters(t, a.Store("billing"), letters...)
	})
}

func TestFileIsPrivateAndMayHaveAnyName(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "dead letters #1 100%.db")
	storetest.Add(t, open(t, " SQLite://"+path+"\n").Store("billing"), storetest.Letters("declined", 1)...)
	for _, name := range []string{path, path + "-wal"} {
		info, err := os.Stat(name)
		require.NoError(t, err)
		assert.Equal(t, os.FileMode(0o600), info.Mode())
	}
}

func TestNoErrorRepeatsThePassword(t *testing.T) {
	t.Parallel()
	server := parse(t, testbrokers.Postgres(t)).Host
	down := tcpproxy.New(t, server)
	down.Refuse(true)
	for location, unusable := range map[string]bool{
		"postgres://nobody:hunter2@" + server + "/none":             false,
		"postgres://nobody@" + server + "/none?password=hunter2":    false,
		"postgres://nobody:hunter2@" + down.Addr() + "/none":        false,
		"postgres://nobody:hunter2@" + server + "/none?sslmode=odd": true,
		"postgres://nobody:hunter2%zz@" + server + "/none":          true,
		// A slash in the password makes the user a host, and the rest a database.
		"postgres://" + server + "/hunter2@" + server + "/none": true,
		"mysql://nobody:hunter2@" + server:                      true,
		"nobody:hunter2@" + server:                              true,
		"sqlite://letters.db?key=hunter2":                       true,
	} {
		_, err := archive.Open(t.Context(), location)
		require.Error(t, err)
		assert.NotContains(t, err.Error(), "hunter2")
		if unusable {
			assert.ErrorIs(t, err, archive.ErrURL)
		}
	}
}

func TestMigrationRunsOnceAndWholeAndShutsOutOlderReleases(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, location string) {
		const second = "ALTER TABLE mulligan_letters ADD COLUMN owner TEXT"
		older, letters := open(t, location), storetest.Letters("declined", 2)
		storetest.Add(t, older.Store("billing"), letters...)

		_, err := archive.OpenLater(t.Context(), location, false, second)
		require.ErrorContains(t, err, "start mulligan serve once")
		_, err = archive.OpenLater(t.Context(), location, true, second, "NONSENSE")
		require.ErrorContains(t, err, "migrate to version")
		storetest.Add(t, older.Store("billing"), letters...)

		var releases sync.WaitGroup
		for range 3 {
			releases.Go(func() {
				if a, err := archive.OpenLater(t.Context(), location, true, second); assert.NoError(t, err) {
					assert.Equal(t, 2, summary(t, a.Store("billing")).Unresolved)
					assert.NoError(t, a.Close())
				}
			})
		}
		releases.Wait()
		_, err = older.DB().Exec("SELECT owner FROM mulligan_letters")
		require.NoError(t, err)

		_, err = archive.Open(t.Context(), location)
		assert.ErrorContains(t, err, "upgrade Mulligan")
		_, err = archive.OpenExisting(t.Context(), location)
		assert.ErrorContains(t, err, "upgrade Mulligan")
		assert.ErrorContains(t, older.Store("billing").Add(t.Context(), letters), "upgrade Mulligan")
	})
}

// The files in testdata are never rewritten: they are what users have.
func TestVersion1ArchiveOpensWhole(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, location string) {
		dump, err := os.ReadFile("testdata/v1.sql")
		require.NoError(t, err)
		if !isSQLite(location) {
			dump = regexp.MustCompile(`X'(\w*)'`).ReplaceAll(dump, []byte(`'\x$1'`))
		}
		_, err = rawDB(t, location).Exec(string(dump))
		require.NoError(t, err)
		store := open(t, location).Store("billing")

		want, err := os.ReadFile("testdata/v1.jsonl")
		require.NoError(t, err)
		var letters []deadletter.Letter
		require.NoError(t, deadletter.ReadExport(t.Context(), bytes.NewReader(want), deadletter.Filter{}, func(letter deadletter.Letter) error {
			letters = append(letters, letter)
			return nil
		}))
		require.Len(t, letters, 4)
		storetest.Same(t, letters[1:], storetest.List(t, store), false)
		resolved := get(t, store, letters[0].ID)
		storetest.Same(t, letters[:1], []deadletter.Letter{resolved.Letter}, false)
		assert.Equal(t, &archive.Note{Resolution: archive.Redriven, At: time.Date(2026, time.March, 2, 0, 0, 0, 0, time.UTC), By: "ops"}, resolved.Note)
		countsMatchRows(t, store)
		requireLetters(t, store.Where(deadletter.Filter{Error: "TIMEOUT", Keys: []string{"key-timeout-1"}}), letters[3])
		arrivals, err := store.Arrivals(t.Context(), letters[0].FailedAt, time.Hour, 1)
		require.NoError(t, err)
		assert.Equal(t, []int{4}, arrivals)

		storetest.Add(t, store, letters...)
		requireLetters(t, store, letters...)
		countsMatchRows(t, store)
	})
}
