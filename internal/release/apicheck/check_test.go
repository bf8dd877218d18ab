package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/internal/release"
)

// clone is a git repository with a small module in it.
type clone struct {
	*testing.T
	root string
}

func newClone(t *testing.T) clone {
	if testing.Short() {
		t.Skip("needs git and apidiff, and -short is set")
	}
	// With fixed dates the commits are the same in each run, so the cache does not grow.
	t.Setenv("GIT_AUTHOR_DATE", "2026-03-01T10:00:00Z")
	t.Setenv("GIT_COMMITTER_DATE", "2026-03-01T10:00:00Z")
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	c := clone{t, t.TempDir()}
	c.git("init")
	c.write("go.mod", "module example.com/shop\n\ngo 1.24\n")
	return c
}

func (c clone) git(args ...string) string {
	out, err := release.Run(c.Context(), c.root, "git", args...)
	require.NoError(c, err)
	return strings.TrimSpace(string(out))
}

func (c clone) write(name, text string) {
	path := filepath.Join(c.root, name)
	require.NoError(c, os.MkdirAll(filepath.Dir(path), 0o750))
	require.NoError(c, os.WriteFile(path, []byte(text), 0o600))
}

func (c clone) commit() string {
	c.git("add", ".")
	c.git("-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "--allow-empty", "-m", "Release")
	return c.git("rev-parse", "HEAD")
}

func TestBreaksFailUntilTheChangelogNamesThem(t *testing.T) {
	const oldNews = "`till.Open` is new.\n"
	c := newClone(t)
	c.write("README.md", "Call `till.Open()`.\n")
	c.write("docs/tasks/more.md", "Implement `till.Drawer`, call `t.Close()`, or import `pay/card`.\n")
	c.write(changelogFile, oldNews)
	c.write("till/till.go", "package till\nfunc Open() {}\nfunc Unlisted() {}\ntype Drawer interface{ Count() }\ntype Till struct{}\nfunc (*Till) Close() {}\n")
	c.write("pay/card/card.go", "package card\n")
	c.write("internal/safe/safe.go", "package safe\nfunc Open() {}\n")
	c.write("examples/kiosk/kiosk.go", "package kiosk\nfunc Open() {}\n")
	released := c.commit()
	require.NoError(t, check(t.Context(), c.root, released, io.Discard))

	// Taking a name out of today's manual does not free it.
	c.git("rm", "-r", "docs", "pay", "internal", "examples")
	c.write("README.md", "")
	c.write("till/till.go", "package till\nfunc Open(int) {}\nfunc Added() {}\ntype Drawer interface{ Count(); Lock() }\ntype Till struct{}\n")
	var allowed strings.Builder
	err := check(t.Context(), c.root, released, &allowed)
	require.Error(t, err)
	for _, name := range []string{"till.Open", "till.Drawer.Lock", "till.Till.Close", "pay/card"} {
		assert.ErrorContains(t, err, "name `"+name+"` in CHANGELOG.md")
	}
	assert.Equal(t, 4, strings.Count(err.Error(), "undo it"), err)
	assert.Equal(t, "allowed, not in the released manual: ./till.Unlisted: removed\n", allowed.String())

	c.write(changelogFile, "Mind `till.Open`, `Drawer.Lock`, `Till.Close` and `pay/card`.\n\n"+oldNews)
	assert.NoError(t, check(t.Context(), c.root, released, io.Discard))
}

func TestAShallowCloneIsToldToFetchItsHistory(t *testing.T) {
	c := newClone(t)
	released := c.commit()
	c.commit()
	shallow := t.TempDir()
	c.git("clone", "--depth=1", "file://"+c.root, shallow)

	assert.ErrorContains(t, check(t.Context(), shallow, released, io.Discard), "git fetch --unshallow")
}
