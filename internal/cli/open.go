package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"time"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/archive"
)

// connect opens one broker of cfg, so that another that is down stops nobody.
func (a *app) connect(ctx context.Context, cfg brokers.Config, broker string) (*brokers.Client, error) {
	if strings.HasPrefix(cfg.Brokers[broker].URL, "memory:") {
		a.console.warn("broker %s is memory://, which starts empty and ends with this command", broker)
	}
	client, err := brokers.Open(ctx, onlyBroker(cfg, broker), a.clientOptions()...)
	if fault, ok := errors.AsType[*brokers.ConfigError](err); ok && a.target.url != "" {
		return nil, usagef("--url: %s", fault.Problem)
	}
	return client, err
}

func onlyBroker(cfg brokers.Config, broker string) brokers.Config {
	cfg.Brokers = map[string]brokers.BrokerConfig{broker: cfg.Brokers[broker]}
	cfg.Consumers = maps.Clone(cfg.Consumers)
	maps.DeleteFunc(cfg.Consumers, func(_ string, c brokers.ConsumerConfig) bool { return c.Broker != "" && c.Broker != broker })
	return cfg
}

func (a *app) clientOptions() []brokers.Option {
	opts := []brokers.Option{brokers.WithLogger(a.console.logger(slog.LevelWarn))}
	for _, driver := range a.Drivers {
		opts = append(opts, driver)
	}
	return opts
}

// source is the dead letters that a command works on.
type source struct {
	// Store is where every command reads, removes and adds them.
	deadletter.Store
	// queue takes them back.
	queue *brokers.DeadLetterQueue
	// archived is nil unless Store reads an archive too.
	archived *archive.Store
	// name is for people.
	name    string
	console *console
}

func (s source) Scan(ctx context.Context, access deadletter.Access) (deadletter.Cursor, error) {
	return s.Search(ctx, access, deadletter.Filter{})
}

// slowStart is how long a change may take to begin before the operator is told why.
const slowStart = 3 * time.Second

func (s source) Search(ctx context.Context, access deadletter.Access, filter deadletter.Filter) (deadletter.Cursor, error) {
	if access == deadletter.Removing {
		defer time.AfterFunc(slowStart, func() { s.console.note("Getting ready to change %s, or waiting for another change to end.", s.name) }).Stop()
	}
	if searcher, ok := s.Store.(archive.Searcher); ok {
		return searcher.Search(ctx, access, filter)
	}
	return s.Store.Scan(ctx, access)
}

// intent is what a command will do to a source.
type intent struct {
	// writes lets it create the archive.
	writes bool
	// resolution is noted on the letters that it removes.
	resolution archive.Resolution
	// adopts is set where the warning of other consumers' letters would say nothing new.
	adopts bool
}

// withSource runs work, which only reads, on the target's dead letters. Call [target.take] first.
func (a *app) withSource(ctx context.Context, work func(source) error) error {
	return a.withSourceFor(ctx, intent{}, work)
}

func (a *app) withSourceFor(ctx context.Context, purpose intent, work func(source) error) (err error) {
	cfg, err := a.loadConfig()
	if err != nil {
		return err
	}
	broker, err := a.target.brokerIn(cfg)
	if err != nil {
		return err
	}
	if a.target.url != "" {
		// Kafka can remove a letter only by a note in a topic of its own. Nothing
		// else is created, since there is no consumer, and looking creates nothing.
		cfg.Brokers[broker] = brokers.BrokerConfig{URL: a.target.url, Provision: true}
	}
	client, err := a.connect(ctx, cfg, broker)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, client.Close()) }()

	var queue *brokers.DeadLetterQueue
	if a.target.queue != "" {
		queue, err = client.DeadLettersIn(broker, a.target.queue)
	} else {
		queue, err = client.DeadLetters(a.target.consumer)
	}
	if err != nil {
		return usageError{err}
	}
	src := source{Store: queue, queue: queue, name: fmt.Sprintf("%q", queue.Name()), console: a.console}
	if a.target.queue != "" {
		if cfg.Archive.URL != "" {
			a.console.warn("--queue leaves out the archive: name a consumer to include its archived letters")
		}
		return work(src)
	}
	return a.withArchive(ctx, cfg, purpose.writes, func(opened *archive.Archive) error {
		if opened != nil {
			src.archived = opened.StoreOf(queue)
			if !purpose.adopts {
				strays, err := src.archived.Strays(ctx)
				if err != nil {
					return err
				}
				a.warnOfStrays(a.target.consumer, strays)
			}
			src.Store = src.archived.Noting(purpose.resolution, a.operator()).With(queue)
			src.name += " and the archive"
		}
		return work(src)
	})
}
