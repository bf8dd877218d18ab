// Package mavenjar builds the Java programs of the tests and benchmarks, and
// caches them. It knows nothing of what they do.
package mavenjar

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/mulligan/mulligan/internal/testbrokers/server"
)

// Build returns the path of a program, for `java -jar`. It builds it with Maven,
// in the test cache, unless these very sources have been built before.
//
// The directory project in sources holds the pom.xml, whose finalName must be project too.
func Build(ctx context.Context, sources fs.FS, project string) (string, error) {
	cache, err := server.CacheDir()
	if err != nil {
		return "", err
	}
	sum, err := fingerprint(sources)
	if err != nil {
		return "", err
	}
	jar := filepath.Join(cache, fmt.Sprintf("%s-%x.jar", project, sum[:8]))
	if _, err := os.Stat(jar); err == nil {
		return jar, nil
	}
	if err := build(ctx, sources, project, jar); err != nil {
		return "", fmt.Errorf("build %s.jar (it needs Java 17 and Maven): %w", project, err)
	}
	return jar, nil
}

func fingerprint(sources fs.FS) ([]byte, error) {
	hash := sha256.New()
	err := fs.WalkDir(sources, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(sources, path)
		fmt.Fprintf(hash, "%q %q\n", path, data)
		return err
	})
	return hash.Sum(nil), err
}

// build renames the jar into place, so that none is ever seen half written.
func build(ctx context.Context, sources fs.FS, project, jar string) error {
	if err := os.MkdirAll(filepath.Dir(jar), 0o750); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(filepath.Dir(jar), project+"-build-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := os.CopyFS(dir, sources); err != nil {
		return err
	}
	mvn := exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", "-Dmaven.test.skip", "package")
	mvn.Dir = filepath.Join(dir, project)
	if out, err := mvn.CombinedOutput(); err != nil {
		return fmt.Errorf("mvn: %w\n%s", err, out)
	}
	return os.Rename(filepath.Join(mvn.Dir, "target", project+".jar"), jar)
}
