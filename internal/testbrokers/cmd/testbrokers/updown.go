package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mulligan/mulligan/internal/testbrokers/server"
)

// envState names the variable that moves the data and pids of up and down.
const envState = "MULLIGAN_TEST_STATE"

func up(ctx context.Context, out io.Writer) error {
	return withState(ctx, func(dir string) error {
		env, err := startBrokers(ctx, dir)
		if err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(env)) {
			if _, err := fmt.Fprintf(out, "export %s='%s'\n", name, strings.ReplaceAll(env[name], "'", `'\''`)); err != nil {
				return err
			}
		}
		return nil
	})
}

func down(ctx context.Context) error { return withState(ctx, stopBrokers) }

// withState keeps two commands from starting or stopping the same brokers.
func withState(ctx context.Context, use func(dir string) error) error {
	dir := os.Getenv(envState)
	if dir == "" {
		cache, err := server.CacheDir()
		if err != nil {
			return err
		}
		dir = filepath.Join(cache, "running")
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	unlock, err := server.Lock(ctx, filepath.Join(dir, "lock"))
	if err != nil {
		return err
	}
	defer unlock()
	return use(dir)
}
