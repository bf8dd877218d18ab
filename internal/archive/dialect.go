package archive

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	sqlitedriver "modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// dialect is all that differs between the databases.
type dialect struct {
	// numbered placeholders are $1, $2 in place of ?.
	numbered bool
	// contains tests the column that it is formatted with for a run of bytes.
	contains string
	// hasSchema counts the tables named mulligan_schema.
	hasSchema string
	// lockSchema, unless it is empty, keeps two migrations apart.
	lockSchema string
	// setUp comes before a migration, outside its transaction.
	setUp func(context.Context, *sql.DB) error
	// rowsPerInsert weighs a round trip against the cost of binding.
	rowsPerInsert int
	// embedded is set where an insert waits for no network and no other writer.
	embedded bool
}

var (
	sqlite = &dialect{
		contains:      "instr(%s, ?) > 0",
		hasSchema:     "SELECT count(*) FROM sqlite_schema WHERE name = 'mulligan_schema'",
		setUp:         enableWAL,
		rowsPerInsert: 1,
		embedded:      true,
	}
	postgres = &dialect{
		numbered:      true,
		contains:      "position(? IN %s) > 0",
		hasSchema:     "SELECT count(*) FROM pg_class WHERE relname = 'mulligan_schema' AND pg_table_is_visible(oid)",
		lockSchema:    "SELECT pg_advisory_xact_lock(hashtext('mulligan_schema'))",
		setUp:         func(context.Context, *sql.DB) error { return nil },
		rowsPerInsert: 100,
	}
)

const (
	maxConnections = 8
	usualCache     = "cache_size(-8000)"
	connectTimeout = 10 * time.Second
	urlForms       = "write sqlite:///absolute/file.db, sqlite://relative.db or postgres://user:password@host/database"
)

// ErrURL is wrapped by the error for a URL that names no archive.
var ErrURL = errors.New("the URL is not usable")

func connect(location string, create bool) (a *Archive, err error) {
	location = strings.TrimSpace(location)
	switch scheme, rest, _ := strings.Cut(location, "://"); strings.ToLower(scheme) {
	case "sqlite":
		a, err = connectSQLite(rest, create)
	case "postgres", "postgresql":
		a, err = connectPostgres("postgres://" + rest)
	default:
		err = fmt.Errorf("%w: %s", ErrURL, urlForms)
	}
	if err == nil {
		a.db.SetMaxOpenConns(maxConnections)
		a.db.SetMaxIdleConns(maxConnections)
	}
	return a, err
}

func connectSQLite(path string, create bool) (*Archive, error) {
	if path == "" || strings.Contains(path, "?") || strings.Contains(path, ":memory:") {
		return nil, fmt.Errorf("%w: SQLite takes a file, and no parameters: %s", ErrURL, urlForms)
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	file, err := findFile(path, create)
	if err != nil {
		return nil, err
	}
	// A commit must outlast a power cut, since the broker's copy goes next.
	pragmas := []string{"busy_timeout(30000)", "synchronous(FULL)", usualCache, "journal_size_limit(67108864)", "wal_autocheckpoint(10000)"}
	source := url.URL{Scheme: "file", Path: path, RawQuery: url.Values{"_pragma": pragmas, "_txlock": {"immediate"}, "mode": {"rw"}}.Encode()}
	db, err := sql.Open("sqlite", source.String())
	return &Archive{db: db, dialect: sqlite, file: file}, err
}

// enableWAL lets readers go on beside a writer. The file remembers it. SQLite
// does not wait for the lock that the change needs, whatever busy_timeout says.
func enableWAL(ctx context.Context, db *sql.DB) error {
	for deadline := time.Now().Add(connectTimeout); ; time.Sleep(10 * time.Millisecond) {
		_, err := db.ExecContext(ctx, "PRAGMA journal_mode = WAL")
		if !isBusy(err) || time.Now().After(deadline) {
			return err
		}
	}
}

func isBusy(err error) bool {
	cause, ok := errors.AsType[*sqlitedriver.Error](err)
	return ok && cause.Code() == sqlite3.SQLITE_BUSY
}

func connectPostgres(location string) (*Archive, error) {
	// A part of such a password would be taken for a host or a database, which errors name.
	if at := strings.LastIndex(location, "@"); at >= 0 && strings.ContainsAny(location[len("postgres://"):at], "/?#@") {
		return nil, fmt.Errorf("%w: percent-encode each / ? # and @ in its user and password, and each @ after them", ErrURL)
	}
	config, err := pgx.ParseConfig(location)
	if err != nil {
		// The cause may quote a part of the password.
		return nil, fmt.Errorf("%w: check its parameters and the files that they name, and percent-encode the password", ErrURL)
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	// One plan for all values would not suit both the largest group and the smallest.
	config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	return &Archive{db: stdlib.OpenDB(*config), dialect: postgres}, nil
}
