package term

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"syscall"
)

// Output is a buffered stream of lines. After a write has failed, so does
// every later one, and Flush.
type Output struct {
	Screen
	buffer *bufio.Writer
	// closed is set once the reader of a pipe has gone, as head does.
	closed bool
}

// ErrClosed is the error of a write whose reader has gone.
var ErrClosed = errors.New("standard output was closed before the end")

// NewOutput returns standard output.
func NewOutput(w io.Writer, getenv func(string) string) *Output {
	return &Output{Screen: screenOf(w, getenv), buffer: bufio.NewWriterSize(w, 64<<10)}
}

func (o *Output) Write(data []byte) (int, error) {
	n, err := o.buffer.Write(data)
	if err == nil && o.Terminal {
		err = o.buffer.Flush()
	}
	return n, o.check(err)
}

func (o *Output) check(err error) error {
	if errors.Is(err, syscall.EPIPE) {
		o.closed = true
		return ErrClosed
	}
	return err
}

// Line writes text that is already escaped. A failure is left to Err and Flush.
func (o *Output) Line(format string, args ...any) { _, _ = fmt.Fprintf(o, format+"\n", args...) }

// Err lets a long listing stop as soon as nobody reads it.
func (o *Output) Err() error {
	_, err := o.Write(nil)
	return err
}

// Flush sees no fault in a reader that has had enough.
func (o *Output) Flush() error {
	err := o.FlushAll()
	if o.closed {
		return nil
	}
	return err
}

// FlushAll is like Flush for output of which a part is no use, and so may return [ErrClosed].
func (o *Output) FlushAll() error { return o.check(o.buffer.Flush()) }

// Object writes value as a line of JSON.
func (o *Output) Object(value any) error {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, _ = o.Write(escapeJSON(line.Bytes())) // Flush reports it
	return nil
}

// Objects writes a line of JSON for each value.
func Objects[T any](o *Output, values []T) error {
	for _, value := range values {
		if err := o.Object(value); err != nil {
			return err
		}
	}
	return nil
}

// JSONLine writes a value that is JSON already, which [Output.Object] would parse again.
func (o *Output) JSONLine(line []byte) error {
	_, err := o.Write(append(escapeJSON(line), '\n'))
	return err
}
