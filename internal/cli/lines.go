package cli

import (
	"bufio"
	"bytes"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxLine is the largest message that RabbitMQ 4 takes by default.
const maxLine = 16 << 20

// scanLines reads text as editors save it. With no byte order mark, it changes no byte of a line.
func scanLines(r io.Reader) *bufio.Scanner {
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, len("\n")+maxLine+len("\r")) // the end of this line, and the rest of the one before
	lines.Split(anyLineEnd())
	return lines
}

// anyLineEnd splits at LF, CRLF or CR.
func anyLineEnd() bufio.SplitFunc {
	afterCR := false
	// A line comes a few KiB at a time, and searching it again each time would take quadratic time.
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		start := 0
		if afterCR && bytes.HasPrefix(data, []byte("\n")) {
			start = 1
		}
		end := max(start, searched)
		if i := bytes.IndexAny(data[end:], "\r\n"); i >= 0 {
			end += i
		} else {
			end = len(data)
		}
		switch {
		case end-start > maxLine:
			return 0, nil, bufio.ErrTooLong
		case end < len(data):
			afterCR, searched = data[end] == '\r', 0
			return end + 1, data[start:end], nil
		case atEOF && end > start:
			searched = 0
			return end, data[start:], nil
		default:
			searched = end
			return 0, nil, nil
		}
	}
}
