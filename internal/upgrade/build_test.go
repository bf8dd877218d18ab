package upgrade

import (
	"context"
	"errors"
	"log"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/internal/release"
	"github.com/mulligan/mulligan/internal/testbrokers/awsfront"
	"github.com/mulligan/mulligan/internal/testbrokers/server"
)

const root = "../.."

// version is a directory with the programs mulligan and service.
type version string

func (v version) program(name string) string { return filepath.Join(string(v), name) }

// released and today are ready once requireBuilds has returned.
var released, today version

func TestMain(m *testing.M) {
	awsfront.SetEnv()
	scratch, err := os.MkdirTemp("", "upgrade-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(scratch)
	today = version(filepath.Join(scratch, "today"))
	m.Run()
}

func requireBuilds(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("needs brokers, and -short is set")
	}
	require.NoError(t, buildBoth())
}

var buildBoth = sync.OnceValue(func() error {
	ctx := context.Background()
	return errors.Join(buildReleased(ctx), today.build(ctx, root))
})

// buildReleased keeps the programs in the cache, where go leaves them alone
// for as long as they are up to date.
func buildReleased(ctx context.Context) error {
	source, err := release.Source(ctx, root, release.Commit)
	if err != nil {
		return err
	}
	released = version(filepath.Join(filepath.Dir(source), "released-"+release.Commit))
	unlock, err := server.Lock(ctx, string(released)+".lock")
	if err != nil {
		return err
	}
	defer unlock()
	return released.build(ctx, source)
}

// build names the service by its file, which makes go take its imports from
// the module in source.
func (v version) build(ctx context.Context, source string) error {
	service, err := filepath.Abs("service/main.go")
	if err != nil {
		return err
	}
	for name, what := range map[string]string{"mulligan": "./cmd/mulligan", "service": service} {
		if _, err := release.Run(ctx, source, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", v.program(name), what); err != nil {
			return err
		}
	}
	return nil
}
