package cli

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/mulligan/mulligan/internal/cli/term"
)

// standardStream is the FILE that means standard input or output.
const standardStream = "-"

// input is a file that the user has named, or standard input.
type input struct {
	io.Reader
	name string
	// file is nil for standard input.
	file *os.File
}

func fileArgument(args []string) string {
	if len(args) == 0 {
		return standardStream
	}
	return args[0]
}

func (a *app) openInput(ctx context.Context, path string) (input, error) {
	if path == standardStream {
		if term.IsTerminal(a.Stdin) {
			a.stderr.Note("Reading from the terminal. End with Ctrl-D.")
		}
		return input{Reader: interruptible(ctx, a.Stdin), name: "standard input"}, nil
	}
	file, err := os.Open(path)
	return input{Reader: interruptible(ctx, file), name: path, file: file}, err
}

func (in input) close() {
	if in.file != nil {
		_ = in.file.Close()
	}
}

// rewindable returns the input as a file that can be read twice, which for a
// pipe means a copy on disk. Call cleanUp when done.
func (in input) rewindable() (_ io.ReadSeeker, cleanUp func(), _ error) {
	if info, err := in.file.Stat(); err == nil && info.Mode().IsRegular() {
		return in.file, func() {}, nil
	}
	file, err := os.CreateTemp("", "mulligan-*.jsonl")
	if err != nil {
		return nil, nil, err
	}
	return &spool{file: file, rest: in}, func() { _, _ = file.Close(), os.Remove(file.Name()) }, nil
}

// spool copies a pipe to a file as it is read, so that a bad line is refused
// without waiting for the rest, which may have no end. It can seek within what has been read.
type spool struct {
	file *os.File
	// rest is nil once it has ended: a terminal can be read on past its end.
	rest io.Reader
}

func (s *spool) Seek(offset int64, whence int) (int64, error) { return s.file.Seek(offset, whence) }

func (s *spool) Read(p []byte) (int, error) {
	n, err := s.file.Read(p)
	if !errors.Is(err, io.EOF) || s.rest == nil {
		return n, err
	}
	n, err = io.TeeReader(s.rest, s.file).Read(p)
	if errors.Is(err, io.EOF) {
		s.rest = nil
	}
	return n, err
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// interruptible returns a reader that gives up when ctx ends. Nothing can
// cancel a read from a terminal, so that one is left to the end of the process.
func interruptible(ctx context.Context, r io.Reader) io.Reader {
	var buffer []byte
	return readerFunc(func(p []byte) (int, error) {
		if err := context.Cause(ctx); err != nil {
			return 0, err
		}
		if len(buffer) < len(p) {
			buffer = make([]byte, len(p))
		}
		var n int
		done := make(chan error, 1)
		go func(into []byte) {
			var err error
			n, err = r.Read(into)
			done <- err
		}(buffer[:len(p)])
		select {
		case err := <-done:
			return copy(p, buffer[:n]), err
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		}
	})
}
