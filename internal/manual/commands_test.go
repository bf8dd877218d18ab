package manual_test

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/internal/cli"
)

// shellLines returns the lines of the shell blocks, and the code within prose.
func shellLines(t *testing.T) []passage {
	t.Helper()
	pages := readManual(t)
	lines := spansIn(pages...)
	for _, block := range blocksIn(t, "sh", pages...) {
		for line := range strings.SplitSeq(strings.ReplaceAll(block.text, "\\\n", " "), "\n") {
			line, _, _ = strings.Cut(line, " # ")
			lines = append(lines, passage{where: block.where, text: line})
		}
	}
	return lines
}

func TestCommandsAndFlagsExist(t *testing.T) {
	call := regexp.MustCompile(`(?:^|[(|&;] *|go run \./cmd/|bin/)mulligan +((?:'[^']*'|"[^"]*"|[^|&;<>)])+)`)
	word := regexp.MustCompile(`'[^']*'|"[^"]*"|\S+`)
	checked := 0
	for _, line := range shellLines(t) {
		for _, match := range call.FindAllStringSubmatch(line.text, -1) {
			args := word.FindAllString(match[1], -1)
			if len(args) == 0 {
				continue
			}
			for i, arg := range args {
				if quote := arg[:1]; quote == `'` || quote == `"` {
					args[i] = strings.Trim(arg, quote)
				}
			}
			// With --help the flags and their values are parsed, and nothing is run.
			var complaint strings.Builder
			status := cli.Run(t.Context(), cli.Process{
				Args:   slices.Insert(args, 1, "--help"),
				Stdin:  strings.NewReader(""),
				Stdout: io.Discard,
				Stderr: &complaint,
				Getenv: func(string) string { return "" },
			})
			assert.Zero(t, status, "%s: mulligan %s: %s", line.where, match[1], &complaint)
			checked++
		}
	}
	assert.NotZero(t, checked)
}

func TestMakeTargetsExist(t *testing.T) {
	makefile, err := os.ReadFile(filepath.Join(root, "Makefile"))
	require.NoError(t, err)
	call := regexp.MustCompile(`\bmake (?:-s )?([a-z][a-z-]*)`)
	for _, line := range shellLines(t) {
		for _, match := range call.FindAllStringSubmatch(line.text, -1) {
			assert.True(t, strings.Contains(string(makefile), "\n"+match[1]+":"), "%s: there is no %s", line.where, match[0])
		}
	}
}
