package server

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// EnvCache names the variable that moves the cache of installed brokers.
const EnvCache = "MULLIGAN_TEST_CACHE"

// CacheDir returns the directory that holds the installed brokers.
func CacheDir() (string, error) {
	if dir := os.Getenv(EnvCache); dir != "" {
		return filepath.Abs(dir)
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("no cache directory: %w; set %s", err, EnvCache)
	}
	return filepath.Join(dir, "mulligan"), nil
}

// install returns the cache's directory of that name, and has fill create it
// if it is not complete. Python and conda environments record their own path
// and cannot be renamed into place, so a marker written last is the commit.
func install(ctx context.Context, name string, fill func(dir string) error) (string, error) {
	cache, err := CacheDir()
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(cache, 0o750); err != nil {
		return "", err
	}
	dir := filepath.Join(cache, name)
	unlockDir, err := Lock(ctx, dir+".lock")
	if err != nil {
		return "", err
	}
	defer unlockDir()

	marker := filepath.Join(dir, ".installed")
	if _, err := os.Stat(marker); err == nil {
		return dir, nil
	}
	fmt.Fprintf(os.Stderr, "installing %s\n", dir)
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	if err := fill(dir); err != nil {
		return "", fmt.Errorf("install %s (docs/internals/testing.md lists what it needs): %w", name, err)
	}
	return dir, os.WriteFile(marker, nil, 0o600)
}

// runTool runs a program to its end, and quotes its last words if it fails.
func runTool(ctx context.Context, name string, args ...string) error {
	cmd := exec.CommandContext(ctx, name, args...)
	// An installer's children would go on writing to the cache after its lock
	// is released, so cancelling kills the whole group.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", name, err, lastLines(out))
	}
	return nil
}

func tail(path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	return lastLines(data)
}

func lastLines(out []byte) string {
	lines := strings.Split(strings.TrimSpace(string(out)), "\n")
	return strings.Join(lines[max(0, len(lines)-40):], "\n")
}
