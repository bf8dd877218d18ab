// Command testbrokers runs Kafka, RabbitMQ, moto and PostgreSQL for the tests.
// docs/internals/testing.md describes it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/mulligan/mulligan/internal/testbrokers/server"
)

const usage = `usage:
  testbrokers run -- COMMAND...   start the brokers, run COMMAND, stop them
  testbrokers up                  leave the brokers running and print their URLs
  testbrokers down                stop the brokers that up started
  testbrokers cache               print where brokers and tools are installed`

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := dispatch(ctx, os.Args[1:])
	stop()
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "testbrokers:", err)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		os.Exit(max(1, exit.ExitCode()))
	}
	os.Exit(1)
}

func dispatch(ctx context.Context, args []string) error {
	switch {
	case len(args) > 2 && args[0] == "run" && args[1] == "--":
		return run(ctx, args[2:])
	case len(args) == 1 && args[0] == "up":
		return up(ctx, os.Stdout)
	case len(args) == 1 && args[0] == "down":
		return down(ctx)
	case len(args) == 1 && args[0] == "cache":
		dir, err := server.CacheDir()
		fmt.Println(dir)
		return err
	default:
		return errors.New(usage)
	}
}
