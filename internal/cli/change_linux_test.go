package cli_test

import (
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/rabbitmq"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/cli"
	"github.com/mulligan/mulligan/internal/storetest"
	"github.com/mulligan/mulligan/internal/testbrokers"
)

// sharedQueue is a dead-letter queue on RabbitMQ with three letters, which a
// test works on behind the back of the command that it returns.
func sharedQueue(t *testing.T, args ...string) (*brokers.DeadLetterQueue, cli.Process) {
	path := filepath.Join(t.TempDir(), "service.yaml")
	require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, config, testbrokers.RabbitMQ(t), "cli-"+rand.Text()[:10]), 0o600))
	cfg, err := brokers.LoadConfig(path)
	require.NoError(t, err)
	client, err := brokers.Open(t.Context(), cfg, rabbitmq.Driver())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, client.Close()) })
	queue, err := client.DeadLetters("billing")
	require.NoError(t, err)
	storetest.Add(t, queue, storetest.Letters("early", 3)...)
	return queue, cli.Process{
		Args: append(args, "--config", path), Stdout: io.Discard, Getenv: func(string) string { return "" }, Drivers: drivers(),
	}
}

// onQuestion is a standard error that acts when the command asks whether to go on.
type onQuestion func()

func (act onQuestion) Write(text []byte) (int, error) {
	if strings.Contains(string(text), "[y/N]") {
		act()
	}
	return len(text), nil
}

func TestPurgeAllLeavesWhatArrivesDuringItsQuestion(t *testing.T) {
	t.Parallel()
	queue, p := sharedQueue(t, "purge", "billing", "--all")
	keyboard, tty := openTerminal(func(err error) { require.NoError(t, err) })
	defer keyboard.Close()
	defer tty.Close()
	p.Stdin, p.Stderr = tty, onQuestion(func() {
		_, err := deadletter.Purge(t.Context(), storetest.Select(t, queue, deadletter.Filter{Limit: 2}, 2), nil)
		require.NoError(t, err)
		storetest.Add(t, queue, storetest.Letters("late", 2)...)
		_, err = fmt.Fprintln(keyboard, "y")
		require.NoError(t, err)
	})
	require.Equal(t, 1, cli.Run(t.Context(), p), "two of the selected letters had gone")
	left := storetest.List(t, queue)
	require.Len(t, left, 2)
	for _, letter := range left {
		assert.Contains(t, letter.Header(deadletter.UUIDHeader), "late")
	}
}

func TestAllDoesNotTakeHiddenLettersForAnEmptyQueue(t *testing.T) {
	t.Parallel()
	queue, p := sharedQueue(t, "redrive", "billing", "--all", "--yes")
	other, err := queue.Scan(t.Context(), deadletter.ReadOnly)
	require.NoError(t, err)
	defer func() { assert.NoError(t, other.Close(t.Context())) }()
	for held := 0; held < 3; {
		entries, err := other.Next(t.Context())
		require.NoError(t, err)
		held += len(entries)
	}
	var stderr strings.Builder
	p.Stdin, p.Stderr = strings.NewReader(""), &stderr
	assert.Equal(t, 1, cli.Run(t.Context(), p))
	assert.Contains(t, stderr.String(), "another reader")
	assert.NotContains(t, stderr.String(), "No dead letters")
}
