package deadletter

import (
	"bufio"
	"context"
	"io"
)

// Export writes the letters that match filter as JSON Lines, in the form of
// [Letter.MarshalJSON]. They stay in the store. If some were out of reach it
// writes the rest, and the error wraps [ErrIncomplete].
func Export(ctx context.Context, store Store, filter Filter, w io.Writer) (Coverage, error) {
	out := bufio.NewWriterSize(w, 64<<10)
	coverage, err := Walk(ctx, store, filter, func(letter Letter) error {
		line, err := letter.MarshalJSON()
		if err == nil {
			_, err = out.Write(append(line, '\n'))
		}
		return err
	})
	flushed := out.Flush()
	if err == nil {
		err = flushed
	}
	if err == nil {
		err = coverage.Err()
	}
	return coverage, err
}
