package manual_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// root is absolute, since a test changes the working directory.
var root, _ = filepath.Abs("../..")

const gettingStarted = "docs/getting-started.md"

// passage is a fenced block, or a line of prose.
type passage struct {
	// where is the page and the line, as in docs/reference/kafka.md:12.
	where    string
	language string
	text     string
}

type page struct {
	// name starts from the root.
	name          string
	prose, blocks []passage
}

func readPage(t *testing.T, name string) page {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(root, name))
	require.NoError(t, err)
	p := page{name: name}
	var open *passage
	for i, line := range strings.Split(string(data), "\n") {
		where := fmt.Sprintf("%s:%d", name, i+1)
		language, fence := strings.CutPrefix(strings.TrimSpace(line), "```")
		switch {
		case fence && open == nil:
			require.NotEmpty(t, language, "%s: a block that names no language would go unchecked", where)
			open = &passage{where: where, language: language}
		case fence:
			p.blocks, open = append(p.blocks, *open), nil
		case open != nil:
			open.text += line + "\n"
		default:
			p.prose = append(p.prose, passage{where: where, text: line})
		}
	}
	require.Nil(t, open, "a block is not closed")
	return p
}

func readManual(t *testing.T) []page {
	t.Helper()
	pages := []page{readPage(t, "README.md")}
	for _, path := range manualFiles(t) {
		pages = append(pages, readPage(t, path))
	}
	return pages
}

func glob(t *testing.T, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(root, pattern))
	require.NoError(t, err)
	require.NotEmpty(t, paths, pattern)
	return paths
}

func blocksIn(t *testing.T, language string, pages ...page) (blocks []passage) {
	t.Helper()
	for _, p := range pages {
		for _, block := range p.blocks {
			if block.language == language {
				blocks = append(blocks, block)
			}
		}
	}
	require.NotEmpty(t, blocks, "no block is in %s", language)
	return blocks
}

var codeSpan = regexp.MustCompile("`([^`]+)`")

// spansIn returns the code that stands within prose.
func spansIn(pages ...page) (spans []passage) {
	for _, p := range pages {
		for _, line := range p.prose {
			for _, match := range codeSpan.FindAllStringSubmatch(line.text, -1) {
				spans = append(spans, passage{where: line.where, text: match[1]})
			}
		}
	}
	return spans
}

// manualFiles lists the pages under docs, from the root.
func manualFiles(t *testing.T) (names []string) {
	t.Helper()
	for _, pattern := range []string{"docs/*.md", "docs/*/*.md"} {
		found, err := fs.Glob(os.DirFS(root), pattern)
		require.NoError(t, err)
		names = append(names, found...)
	}
	require.NotEmpty(t, names)
	return names
}
