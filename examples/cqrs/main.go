// Command cqrs is a small bank on Watermill's CQRS component. A command writes an
// account and its events in one transaction, the Forwarder takes the events to the
// broker, and their handlers write a statement and a welcome letter.
//
// It runs in memory, or on the broker that BROKER_URL names:
//
//	go run ./examples/cqrs
//	BROKER_URL=kafka://localhost:9092 go run ./examples/cqrs
package main

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"golang.org/x/sync/errgroup"
	_ "modernc.org/sqlite"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/kafka"
	"github.com/mulligan/mulligan/brokers/memory"
	"github.com/mulligan/mulligan/brokers/rabbitmq"
	"github.com/mulligan/mulligan/brokers/sqs"
)

//go:embed mulligan.yaml
var config []byte

const deadline = 3 * time.Minute

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	cfg, err := brokers.ParseConfig("mulligan.yaml", config)
	if err == nil {
		err = run(ctx, cfg, os.Stdout)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "cqrs:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, cfg brokers.Config, out io.Writer) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, deadline, fmt.Errorf("gave up after %v", deadline))
	defer cancel()

	dir, err := os.MkdirTemp("", "bank")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	db, err := openDatabase(ctx, dir)
	if err != nil {
		return err
	}
	defer db.Close()

	story := newStory(db, out)
	// The story says what happens, so the log keeps to what goes wrong besides.
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	client, err := brokers.Open(ctx, cfg, kafka.Driver(), rabbitmq.Driver(), sqs.Driver(), memory.Driver(),
		brokers.OnRetry(story.retrying), brokers.OnDeadLetter(story.deadLettered), brokers.WithLogger(logger))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, client.Close()) }()

	pub, err := client.Publisher("main")
	if err != nil {
		return err
	}
	router, err := newRouter(ctx, client, cfg, db)
	if err != nil {
		return err
	}
	forwarder, err := newForwarder(db, pub, watermill.NewSlogLogger(logger))
	if err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return router.Run(ctx) })
	group.Go(func() error { return forwarder.Run(ctx) })
	group.Go(func() error {
		defer cancel()
		select {
		case <-router.Running():
			return story.tell(ctx, cfg, pub)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	})
	return group.Wait()
}

func openDatabase(ctx context.Context, dir string) (*sql.DB, error) {
	db, err := sql.Open("sqlite", filepath.Join(dir, "bank.db")+"?_pragma=busy_timeout(30000)")
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1) // SQLite has one writer at a time
	if _, err := db.ExecContext(ctx, bankSchema+outboxSchema); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}
