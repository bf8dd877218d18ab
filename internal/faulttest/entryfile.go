package faulttest

import (
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const entryFileSuffix = ".ledger"

// An entryFile has the entries of one process. It has no buffer, so what was noted
// survives kill -9.
type entryFile struct{ *os.File }

func openEntryFile(dir, name string) (entryFile, error) {
	f, err := os.OpenFile(filepath.Join(dir, name+entryFileSuffix), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	return entryFile{f}, err
}

// note stamps e with the time. It panics if it cannot write, since a ledger with
// a hole proves nothing.
func (f entryFile) note(e entry) {
	e.at = time.Now()
	if _, err := f.WriteString(e.String() + "\n"); err != nil {
		panic(err)
	}
}

// readFiles enters what has been added to the entry files in dir since it last ran.
func (l *ledger) readFiles(dir string) error {
	paths, err := filepath.Glob(filepath.Join(dir, "*"+entryFileSuffix))
	if err != nil {
		return err
	}
	for _, path := range paths {
		if err := l.readFile(path); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return nil
}

func (l *ledger) readFile(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	added, err := io.ReadAll(io.NewSectionReader(f, l.read[path], math.MaxInt64))
	if err != nil {
		return err
	}
	for line := range strings.Lines(string(added)) {
		text, whole := strings.CutSuffix(line, "\n")
		if !whole {
			break // it is being written, or its writer was killed
		}
		e, err := parseEntry(text)
		if err != nil {
			return err
		}
		l.enter(e)
		l.read[path] += int64(len(line))
	}
	return nil
}
