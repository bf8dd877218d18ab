package release

import (
	"archive/zip"
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/mulligan/mulligan/internal/testbrokers/server"
)

// Commit is the released version.
const Commit = "17bfef9e9addb7910642f06ea6064c036046ac1c"

// Source returns a directory with the files that the clone at root has for
// commit. It lies in the tests' cache and must not be changed. Its path is the
// same in every run, so that Go's build cache serves for it.
func Source(ctx context.Context, root, commit string) (string, error) {
	zipped, err := Run(ctx, root, "git", "archive", "--format=zip", "-0", commit)
	if err != nil {
		return "", fmt.Errorf("read the released commit %s: this needs a git clone with its whole history, so in a shallow one run `git fetch --unshallow`: %w", commit, err)
	}
	cache, err := server.CacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "source-"+commit)
	if exists(dir) {
		return dir, nil
	}
	if err := unzip(zipped, dir); err != nil {
		return "", fmt.Errorf("unpack the released commit: %w", err)
	}
	return dir, nil
}

// unzip makes dir appear whole or not at all, since other processes share the cache.
func unzip(zipped []byte, dir string) error {
	files, err := zip.NewReader(bytes.NewReader(zipped), int64(len(zipped)))
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o750); err != nil {
		return err
	}
	draft, err := os.MkdirTemp(filepath.Dir(dir), "draft-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(draft)
	if err := os.CopyFS(draft, files); err != nil {
		return err
	}
	if err := os.Rename(draft, dir); err != nil && !exists(dir) {
		return err
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Run runs a program in dir, and returns its standard output. The error quotes
// its standard error.
func Run(ctx context.Context, dir, program string, args ...string) ([]byte, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	// A workspace would put today's packages in the place of the released ones.
	cmd.Env = append(cmd.Environ(), "GOWORK=off")
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w\n%s", program, strings.Join(args, " "), err, strings.TrimSpace(stderr.String()))
	}
	return out, nil
}
