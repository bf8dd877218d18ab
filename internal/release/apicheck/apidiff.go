package main

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/mulligan/mulligan/internal/release"
	"github.com/mulligan/mulligan/internal/testbrokers/server"
)

// apidiff is named here so that go.mod holds only what the product and its tests import.
const apidiff = "golang.org/x/exp/cmd/apidiff@v0.0.0-20261211212107-2c960c75c82f"

// incompatibleChanges compares the public packages of the module in two directories.
func incompatibleChanges(ctx context.Context, released, today string) ([]change, error) {
	out, err := release.Run(ctx, released, "go", "list", "-m")
	if err != nil {
		return nil, err
	}
	module := strings.TrimSpace(string(out))
	report, err := compare(ctx, module, released, today)
	if err != nil {
		return nil, err
	}
	var changes []change
	for line := range strings.Lines(report) {
		c, err := parseChange(module, strings.TrimSpace(line))
		if err != nil {
			return nil, err
		}
		if c.isPublic() {
			changes = append(changes, c)
		}
	}
	return changes, nil
}

// compare returns apidiff's report. Its exit status is 0 whatever it finds.
func compare(ctx context.Context, module, released, today string) (string, error) {
	tool, err := installAPIDiff(ctx)
	if err != nil {
		return "", err
	}
	scratch, err := os.MkdirTemp("", "apicheck-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	old := filepath.Join(scratch, "released")
	if _, err := release.Run(ctx, released, tool, "-m", "-w", old, module); err != nil {
		return "", err
	}
	report, err := release.Run(ctx, today, tool, "-m", "-incompatible", old, module)
	return string(report), err
}

// installAPIDiff builds the program into the tests' cache on first use.
func installAPIDiff(ctx context.Context) (string, error) {
	cache, err := server.CacheDir()
	if err != nil {
		return "", err
	}
	bin := filepath.Join(cache, strings.Replace(path.Base(apidiff), "@", "-", 1))
	tool := filepath.Join(bin, "apidiff")
	if _, err := os.Stat(tool); err == nil {
		return tool, nil
	}
	_, err = release.Run(ctx, "", "env", "GOBIN="+bin, "go", "install", apidiff)
	return tool, err
}
