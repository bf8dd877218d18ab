package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/mulligan/mulligan/internal/testbrokers"
)

// accountTests are the only ones that may have a user's AWS credentials.
const accountTests = "./internal/awsaccount"

func run(ctx context.Context, command []string) (err error) {
	if os.Getenv(testbrokers.EnvAWSAccount) != "" {
		return runOnAccount(ctx, command)
	}
	dir, err := os.MkdirTemp("", "mulligan-brokers-")
	if err != nil {
		return err
	}
	defer func() {
		if stopErr := stopBrokers(dir); stopErr != nil {
			err = errors.Join(err, stopErr)
			return
		}
		err = errors.Join(err, os.Remove(dir))
	}()
	env, err := startBrokers(ctx, dir)
	if err != nil {
		return err
	}
	return execute(ctx, command, env)
}

// runOnAccount starts no broker, and leaves the credentials as they are.
func runOnAccount(ctx context.Context, command []string) error {
	var packages []string
	for _, arg := range command[1:] {
		if strings.HasPrefix(arg, "./") {
			packages = append(packages, strings.TrimSuffix(strings.TrimSuffix(arg, "..."), "/"))
		}
	}
	if !slices.Equal(packages, []string{accountTests}) {
		return fmt.Errorf("%s is set, which is for the tests on your AWS account alone: add PKGS=%s, or unset it", testbrokers.EnvAWSAccount, accountTests)
	}
	return execute(ctx, command, nil)
}

func execute(ctx context.Context, command []string, env map[string]string) error {
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env = os.Environ()
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	// `go test` does not pass a signal on to its test binaries, so the whole
	// group gets it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	cmd.WaitDelay = 10 * time.Second
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", command[0], err)
	}
	return nil
}
