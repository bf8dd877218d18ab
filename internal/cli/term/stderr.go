package term

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
)

// Stderr is standard error: notes, warnings, questions and the progress bar.
// It is safe for concurrent use.
type Stderr struct {
	Screen
	mu sync.Mutex
	w  io.Writer
	// bar is the progress bar that stands on the last line, if any.
	bar string
}

const eraseLine = "\r\x1b[K"

// NewStderr returns standard error.
func NewStderr(w io.Writer, getenv func(string) string) *Stderr {
	return &Stderr{Screen: screenOf(w, getenv), w: w}
}

// Write puts text that is already escaped above the progress bar.
func (s *Stderr) Write(text []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bar != "" {
		_, _ = io.WriteString(s.w, eraseLine)
		defer func() { _, _ = io.WriteString(s.w, s.bar) }()
	}
	return s.w.Write(text)
}

// Output returns a stream for tables and the like that belong with a question. Flush it.
func (s *Stderr) Output() *Output { return &Output{Screen: s.Screen, buffer: bufio.NewWriter(s)} }

// setBar draws the progress bar, or erases it if bar is empty.
func (s *Stderr) setBar(bar string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.redraws && bar != s.bar {
		s.bar = bar
		_, _ = io.WriteString(s.w, eraseLine+bar)
	}
}

func (s *Stderr) say(how Style, label, text string) {
	_, _ = fmt.Fprintln(s, s.Paint(how, label)+EscapeBlock(text, "  "))
}

// Note says something beside the result.
func (s *Stderr) Note(format string, args ...any) { s.say(Plain, "", fmt.Sprintf(format, args...)) }

// Warn says what may be wrong.
func (s *Stderr) Warn(format string, args ...any) {
	s.say(Yellow, "warning: ", fmt.Sprintf(format, args...))
}

// Fail says why the command has failed.
func (s *Stderr) Fail(text string) { s.say(Red, "mulligan: ", text) }

// Interrupted explains the wait, which on SQS can be long.
func (s *Stderr) Interrupted() {
	if s.Terminal {
		_, _ = io.WriteString(s, "\nStopping cleanly. Ctrl-C again quits at once.\n")
	}
}

// Logger turns the library's log, from level up, into notes and warnings.
func (s *Stderr) Logger(level slog.Level) *slog.Logger {
	return slog.New(logHandler{stderr: s, level: level})
}

type logHandler struct {
	stderr *Stderr
	level  slog.Level
	attrs  []slog.Attr
}

func (h logHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= h.level }

func (h logHandler) Handle(_ context.Context, record slog.Record) error {
	var details []string
	for _, attr := range slices.AppendSeq(slices.Clone(h.attrs), record.Attrs) {
		details = append(details, attr.Key+": "+attr.Value.String())
	}
	text := record.Message
	if details != nil {
		text += " (" + strings.Join(details, ", ") + ")"
	}
	if record.Level >= slog.LevelWarn {
		h.stderr.Warn("%s", text)
	} else {
		h.stderr.Note("%s", text)
	}
	return nil
}

func (h logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.attrs = slices.Concat(h.attrs, attrs)
	return h
}

func (h logHandler) WithGroup(string) slog.Handler { return h }
