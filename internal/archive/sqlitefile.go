package archive

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// file is the one that a SQLite archive was opened on.
type file struct {
	path   string
	opened fs.FileInfo
}

// findFile keeps no descriptor, since closing one would drop this process's locks.
func findFile(path string, create bool) (*file, error) {
	opened, err := os.Stat(path)
	switch {
	case !errors.Is(err, fs.ErrNotExist):
		return &file{path, opened}, err
	case !create:
		return nil, fmt.Errorf("%s: %w", path, ErrNotCreated)
	}
	if err := createPrivate(path); err != nil {
		return nil, err
	}
	return findFile(path, false)
}

// createPrivate keeps payloads from the other users of the machine.
func createPrivate(path string) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return file.Close()
}

// check is needed because SQLite goes on committing to a file that has lost its
// name, and all that it holds is gone when the process ends.
func (f *file) check() error {
	if f == nil {
		return nil
	}
	present, err := os.Stat(f.path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(f.opened, present) {
		return fmt.Errorf("%s has been deleted, moved or replaced since it was opened: start this process again", f.path)
	}
	return err
}
