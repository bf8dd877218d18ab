package inbox_test

import (
	"context"
	"database/sql"
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	_ "modernc.org/sqlite"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/memory"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/testbrokers"
	"github.com/mulligan/mulligan/middleware/inbox"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = time.Minute

// service has a database with the table counted, which has a row for each write that took effect.
type service struct {
	*testing.T
	driver, source string
	db             *sql.DB

	// name is the config's service.
	name    string
	client  *brokers.Client
	router  *message.Router
	letters chan deadletter.Letter
}

// onBothDatabases opens each as a user would who has set nothing.
func onBothDatabases(t *testing.T, test func(*service)) {
	t.Parallel()
	for driver, source := range map[string]func(testing.TB) string{
		"pgx":    testbrokers.Postgres,
		"sqlite": func(t testing.TB) string { return filepath.Join(t.TempDir(), "shop.db") },
	} {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			s := &service{T: t, driver: driver, source: source(t)}
			s.db = s.open()
			_, err := s.db.Exec("CREATE TABLE counted (name TEXT NOT NULL)")
			require.NoError(t, err)
			test(s)
		})
	}
}

func (s *service) open() *sql.DB {
	db, err := sql.Open(s.driver, s.source)
	require.NoError(s, err)
	s.Cleanup(func() { assert.NoError(s, db.Close()) })
	return db
}

func (s *service) inbox(cfg inbox.Config) *inbox.Inbox {
	once, err := inbox.New(s.Context(), s.db, cfg)
	require.NoError(s, err)
	return once
}

func count(msg *message.Message) ([]*message.Message, error) {
	ctx := msg.Context()
	_, err := inbox.Tx(ctx).ExecContext(ctx, "INSERT INTO counted VALUES ($1)", string(msg.Payload))
	return nil, err
}

func order(uuid string) *message.Message { return message.NewMessage(uuid, []byte(uuid)) }

func (s *service) rows(table string) (n int) {
	s.Helper()
	// On SQLite, a reader may meet a commit.
	require.Eventually(s, func() bool { return s.db.QueryRow("SELECT count(*) FROM "+table).Scan(&n) == nil }, patience, time.Millisecond)
	return n
}

// connect gives s the consumers billing and mail of the topic orders, and a router.
func (s *service) connect(defaults string) {
	cfg, err := brokers.ParseConfig("mulligan.yaml", []byte(`
brokers: {main: {url: "memory://"}}
retry: {max_attempts: 3, initial_delay: 1ms}
defaults: {`+defaults+`}
consumers: {billing: {topic: orders}, mail: {topic: orders}}`))
	require.NoError(s, err)
	cfg.Service = s.name
	s.letters = make(chan deadletter.Letter, 1000)
	s.client, err = brokers.Open(s.Context(), cfg, memory.Driver(), brokers.WithLogger(slog.New(slog.DiscardHandler)),
		brokers.OnDeadLetter(func(_ context.Context, letter deadletter.Letter) { s.letters <- letter }))
	require.NoError(s, err)
	client := s.client
	s.Cleanup(func() { assert.NoError(s, client.Close()) })
	s.router, err = message.NewRouter(message.RouterConfig{}, watermill.NopLogger{})
	require.NoError(s, err)
}

func (s *service) subscriber(consumer string) message.Subscriber {
	subscriber, err := s.client.Subscriber(consumer)
	require.NoError(s, err)
	return subscriber
}

func (s *service) handle(consumer string, handler message.HandlerFunc, middlewares ...message.HandlerMiddleware) {
	s.router.AddConsumerHandler(consumer, "orders", s.subscriber(consumer), func(msg *message.Message) error {
		_, err := handler(msg)
		return err
	}).AddMiddleware(middlewares...)
}

// run publishes msgs, and returns once the named consumers have settled them all.
func (s *service) run(msgs []*message.Message, consumers ...string) {
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- s.router.Run(ctx) }()
	defer func() {
		stop()
		assert.NoError(s, <-ended)
	}()
	<-s.router.Running()
	publisher, err := s.client.Publisher("main")
	require.NoError(s, err)
	require.NoError(s, publisher.Publish("orders", msgs...))
	for _, consumer := range consumers {
		require.Eventually(s, func() bool {
			stats, err := s.client.Stats(ctx, consumer)
			return err == nil && *stats.Backlog == 0 && *stats.Waiting == 0
		}, patience, 10*time.Millisecond)
	}
}

func (s *service) onlyLetter() deadletter.Letter {
	s.Helper()
	require.Len(s, s.letters, 1)
	return <-s.letters
}
