package main

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/mulligan/mulligan/internal/testbrokers"
	"github.com/mulligan/mulligan/internal/testbrokers/server"
)

// sharedBrokers lists the brokers, each with its variables. The first variable, if it
// is set, stands in for the broker.
var sharedBrokers = []struct {
	kind      server.Kind
	variables []string
}{
	{server.Kafka, []string{testbrokers.EnvKafka}},
	{server.RabbitMQ, []string{testbrokers.EnvRabbitMQ, testbrokers.EnvRabbitMQManagement}},
	{server.Moto, []string{testbrokers.EnvAWS}},
	{server.Postgres, []string{testbrokers.EnvPostgres}},
}

// startBrokers starts under dir each broker that is neither running there nor
// named in the environment, and returns the variables that tests need.
func startBrokers(ctx context.Context, dir string) (map[string]string, error) {
	env := testbrokers.AWSEnv()
	started := make([]*server.Server, len(sharedBrokers))
	group, ctx := errgroup.WithContext(ctx)
	for i, broker := range sharedBrokers {
		if os.Getenv(broker.variables[0]) != "" {
			for _, name := range broker.variables {
				env[name] = os.Getenv(name)
			}
			continue
		}
		group.Go(func() (err error) {
			started[i], err = ensure(ctx, broker.kind, filepath.Join(dir, string(broker.kind)))
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for _, s := range started {
		if s != nil {
			maps.Copy(env, s.Env)
		}
	}
	return env, nil
}

func ensure(ctx context.Context, kind server.Kind, dir string) (*server.Server, error) {
	if s, err := server.Load(dir); err == nil && s.Running() {
		return s, s.Wait(ctx)
	}
	if err := discard(dir); err != nil {
		return nil, err
	}
	return server.Start(ctx, kind, dir)
}

func stopBrokers(dir string) error {
	var errs []error
	for _, broker := range sharedBrokers {
		errs = append(errs, discard(filepath.Join(dir, string(broker.kind))))
	}
	return errors.Join(errs...)
}

// discard stops the broker recorded in dir, if any, and removes its data.
func discard(dir string) error {
	s, err := server.Load(dir)
	if err == nil {
		err = s.Stop()
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.RemoveAll(dir)
}
