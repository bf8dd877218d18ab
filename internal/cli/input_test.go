package cli_test

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mulligan/mulligan/internal/cli"
)

func TestAPipeIsNotReadPastItsFirstBadLine(t *testing.T) {
	t.Parallel()
	config := t.TempDir() + "/mulligan.yaml"
	assert.NoError(t, os.WriteFile(config, []byte("brokers: {main: {url: memory://}}\nconsumers: {billing: {topic: orders}}"), 0o600))
	for command, c := range map[string]struct {
		target, input, want string
		read                int
	}{
		"import":  {"billing", strings.Repeat("y\n", 10<<20), "nothing was imported: standard input: line 1: it is not a JSON object", 1 << 20},
		"publish": {"orders", strings.Repeat("y", 20<<20), "standard input: line 1 is over the limit of 16 MiB", 18 << 20},
	} {
		var stderr strings.Builder
		stdin := strings.NewReader(c.input)
		status := cli.Run(t.Context(), cli.Process{
			Args: []string{command, c.target, "-c", config}, Stdin: stdin, Stdout: io.Discard, Stderr: &stderr, Getenv: os.Getenv, Drivers: drivers(),
		})
		assert.Equal(t, 1, status, command)
		assert.Contains(t, stderr.String(), c.want)
		assert.Less(t, len(c.input)-stdin.Len(), c.read, command)
	}
}
