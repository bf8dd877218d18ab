package operatortest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/mulligan/mulligan/internal/cli"
	"github.com/mulligan/mulligan/internal/syncbuffer"
)

const patience = 90 * time.Second

// terminal runs one service's commands, and keeps a history of them for a failure's report.
type terminal struct {
	*service
	history syncbuffer.Buffer
}

// output is what a command has left.
type output struct {
	command, stdout string
	status          int
}

func (t *terminal) run(ctx context.Context, args ...string) output {
	var stdout syncbuffer.Buffer
	return t.runTo(ctx, &stdout, args)
}

func (t *terminal) runTo(ctx context.Context, stdout *syncbuffer.Buffer, args []string) output {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var stderr syncbuffer.Buffer
	status := cli.Run(ctx, cli.Process{
		Args:    append([]string{"--config", t.configFile(), "--json"}, args...),
		Stdin:   strings.NewReader(""),
		Stdout:  stdout,
		Stderr:  &stderr,
		Getenv:  func(string) string { return "" },
		Drivers: t.drivers,
	})
	out := output{command: strings.ReplaceAll("mulligan "+strings.Join(args, " "), t.dir+"/", ""), stdout: stdout.String(), status: status}
	report := fmt.Sprintf("  %s: status %d\n", out.command, status)
	if args[0] == "redrive" || args[0] == "purge" {
		counts, _, _ := strings.Cut(out.stdout, `,"groups"`)
		report += "      " + strings.TrimSpace(counts) + "\n"
	}
	if status != 0 {
		report += "      " + strings.ReplaceAll(strings.TrimSpace(stderr.String()), "\n", "\n      ") + "\n"
	}
	fmt.Fprint(&t.history, report)
	return out
}

// serveUntil runs serve until its metrics have the sample.
func (t *terminal) serveUntil(ctx context.Context, sample string) error {
	serving, stop := context.WithCancel(ctx)
	defer stop()
	var stdout syncbuffer.Buffer
	ended := make(chan output, 1)
	go func() {
		defer stop()
		ended <- t.runTo(serving, &stdout, []string{"serve", "--listen", "127.0.0.1:0", "--poll", "200ms"})
	}()
	err := poll(serving, func() bool {
		var started struct{ URL string }
		return json.Unmarshal([]byte(stdout.String()), &started) == nil && strings.Contains(get(serving, started.URL+"metrics"), sample+"\n")
	})
	if err != nil {
		err = fmt.Errorf("serve never said %s: %w", sample, err)
	}
	stop()
	return errors.Join(err, (<-ended).require(0))
}

// get returns nothing for an error, since its caller tries again.
func get(ctx context.Context, url string) string {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return ""
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

func (o output) require(statuses ...int) error {
	if !slices.Contains(statuses, o.status) {
		return fmt.Errorf("status %d, and not one of %v: %s", o.status, statuses, o.command)
	}
	return nil
}

func decodeLines[T any](text string) ([]T, error) {
	var values []T
	for line := range strings.Lines(text) {
		var value T
		if err := json.Unmarshal([]byte(line), &value); err != nil {
			return nil, fmt.Errorf("read %q: %w", line, err)
		}
		values = append(values, value)
	}
	return values, nil
}

func poll(ctx context.Context, holds func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for !holds() {
		select {
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
