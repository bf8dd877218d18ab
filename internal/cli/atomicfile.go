package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// atomicFile is a file that takes its name only once it is whole.
type atomicFile struct {
	*os.File
	path    string
	replace bool
}

func createAtomic(path string, replace bool) (*atomicFile, error) {
	f := &atomicFile{path: path, replace: replace}
	err := f.checkPath()
	if err != nil {
		return nil, err
	}
	f.File, err = os.CreateTemp(filepath.Dir(path), ".mulligan-*.partial")
	if fault, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("create %s: %w", path, fault.Err)
	}
	return f, err
}

func (f *atomicFile) checkPath() error {
	switch info, err := os.Lstat(f.path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is a directory, link or device: name a plain file, or redirect standard output", f.path)
	case !f.replace:
		return fmt.Errorf("%s exists: choose another name, or add --force to replace it", f.path)
	}
	return nil
}

// commit checks the path again, since writing may have taken minutes.
func (f *atomicFile) commit() error {
	if err := errors.Join(f.Sync(), f.Close(), f.checkPath()); err != nil {
		return err
	}
	return os.Rename(f.Name(), f.path)
}

// discard does nothing after commit.
func (f *atomicFile) discard() { _, _ = f.Close(), os.Remove(f.Name()) }
