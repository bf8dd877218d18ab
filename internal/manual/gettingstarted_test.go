//go:build unix

package manual_test

import (
	"crypto/rand"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/internal/testbrokers"
	"github.com/mulligan/mulligan/internal/testbrokers/awsfront"
)

func TestGettingStartedWorksAsWritten(t *testing.T) {
	t.Parallel()
	page := readPage(t, gettingStarted)
	blocks := blockReader{blocks: page.blocks}

	fillModuleCache(t)
	term := newTerminal(t)
	term.run(t, root, blocks.next(t, "sh"))
	config := blocks.next(t, "yaml")
	term.save(t, "mulligan.yaml", config)
	term.save(t, "main.go", blocks.next(t, "go"))
	term.run(t, term.module(), blocks.next(t, "sh"))

	service := term.start(t, blocks.next(t, "sh"))
	firstRun := blocks.next(t, "text")
	service.awaitOutput(t, firstRun)
	term.run(t, term.home, blocks.next(t, "sh"))
	clickThrough(t, consoleAddress.FindString(service.output.String()), clicksIn(t, page))
	service.awaitOutput(t, blocks.next(t, "text"))
	service.interrupt(t)

	for name, url := range map[string]func(testing.TB) string{
		"kafka":    testbrokers.Kafka,
		"rabbitmq": testbrokers.RabbitMQ,
		"sqs":      func(t testing.TB) string { return "sqs://us-east-1?endpoint=" + awsfront.New(t).URL },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// Brokers outlive a run of the tests, so each run has a topic of its own.
			edits := strings.NewReplacer("memory://", url(t), "cafe-orders", "cafe-orders-"+rand.Text()[:8])
			blocks := blockReader{blocks: blocks.blocks, edits: edits}
			module := term.module()
			term := newTerminal(t)
			require.NoError(t, os.CopyFS(term.module(), os.DirFS(module)))
			term.save(t, "mulligan.yaml", edits.Replace(config))

			service := term.start(t, blocks.next(t, "sh"))
			service.awaitOutput(t, firstRun)

			groups := term.run(t, term.module(), blocks.next(t, "sh"))
			assert.Equal(t, steadyLines(blocks.next(t, "text")), steadyLines(groups))
			letter := term.run(t, term.module(), blocks.next(t, "sh"))
			beginning := steadyLines(blocks.next(t, "text"))
			require.Greater(t, len(steadyLines(letter)), len(beginning), letter)
			assert.Equal(t, beginning, steadyLines(letter)[:len(beginning)])

			redrive := steadyLines(term.run(t, term.module(), blocks.next(t, "sh")))
			assert.Equal(t, steadyLines(blocks.next(t, "text")), redrive[len(redrive)-1:])
			service.awaitOutput(t, blocks.next(t, "text"))
			list := term.run(t, term.module(), blocks.next(t, "sh"))
			assert.Equal(t, steadyLines(blocks.next(t, "text")), steadyLines(list))
			service.interrupt(t)

			assert.Empty(t, blocks.blocks, "the page has blocks that this test does not run")
		})
	}
}

// fillModuleCache lets the page's commands run with no network. `go get` reads
// the go.mod of every module in the graph, which a build does not download.
// With a warm cache this fetches nothing.
func fillModuleCache(t *testing.T) {
	t.Helper()
	for _, args := range [][]string{{"mod", "graph"}, {"list", "-deps", "./cmd/mulligan"}} {
		cmd := exec.CommandContext(t.Context(), "go", args...)
		cmd.Dir = root
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", out)
	}
}

// blockReader gives a page's blocks in order, so that none can be passed over.
type blockReader struct {
	blocks []passage
	edits  *strings.Replacer // may be nil
}

func (r *blockReader) next(t *testing.T, language string) string {
	t.Helper()
	require.NotEmpty(t, r.blocks, "the page has no further block")
	block := r.blocks[0]
	r.blocks = r.blocks[1:]
	require.Equal(t, language, block.language, "%s: change the page and this test together", block.where)
	if r.edits == nil {
		return block.text
	}
	return r.edits.Replace(block.text)
}

// clicksIn returns the labels that a page's numbered steps say to click.
func clicksIn(t *testing.T, p page) (labels []string) {
	t.Helper()
	step := regexp.MustCompile(`^\d\. Click \*\*(.+?)\*\*`)
	for _, line := range p.prose {
		if match := step.FindStringSubmatch(line.text); match != nil {
			labels = append(labels, match[1])
		}
	}
	require.NotEmpty(t, labels)
	return labels
}

var (
	consoleAddress = regexp.MustCompile(`http://127\.0\.0\.1:\d+/`)
	// varying matches what the page says will differ: the console's address, a
	// letter's id, and a time, which a terminal shows as an age.
	varying = regexp.MustCompile(consoleAddress.String() + `|\b[0-9a-f]{24}\b|\d{4}-\d\d-\d\dT[\d:]+Z|\b[\d.]+m?s\b( ago)?`)
)

// steadyLines returns the lines of output without what varies, and without the
// padding that depends on it.
func steadyLines(output string) (lines []string) {
	for line := range strings.Lines(output) {
		lines = append(lines, strings.Join(strings.Fields(varying.ReplaceAllString(line, "_")), " "))
	}
	return lines
}
