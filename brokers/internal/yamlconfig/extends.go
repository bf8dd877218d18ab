package yamlconfig

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/mulligan/mulligan/brokers/internal/brokerurl"
)

const (
	// ExtendsKey is the top-level key that names the files which a file is merged over.
	ExtendsKey = "extends"
	maxFiles   = 100
)

// basePrefix starts a path in one of [Input.Bases].
var basePrefix = regexp.MustCompile(`^([A-Za-z][\w.-]+):`)

// location is a file on the disk or, if base is set, in that file system.
type location struct{ base, path string }

func (l location) String() string {
	if l.base == "" {
		return l.path
	}
	return l.base + ":" + l.path
}

// follow returns the location that a path in the file at l means.
func (l location) follow(ref string) location {
	switch match := basePrefix.FindStringSubmatch(ref); {
	case match != nil:
		return location{match[1], path.Clean(strings.TrimLeft(ref[len(match[0]):], "/"))}
	case filepath.IsAbs(ref):
		return location{path: filepath.Clean(ref)}
	case l.base != "":
		return location{l.base, path.Join(path.Dir(l.path), ref)}
	default:
		return location{path: filepath.Join(filepath.Dir(l.path), ref)}
	}
}

// identity is the same for every path to one file.
func (l location) identity() location {
	if l.base != "" {
		return l
	}
	absolute, _ := filepath.Abs(l.path) // without it, the limit on files still ends a cycle
	if resolved, err := filepath.EvalSymlinks(absolute); err == nil {
		return location{path: resolved}
	}
	return l
}

// loader reads a file and, first, all that it extends.
type loader struct {
	*reader
	bases map[string]fs.FS
	// chain leads from the first file to the one that is being read.
	chain []location
	seen  map[location]bool
	size  int
	roots layers
}

// load returns the files' roots, the one that wins last. A file that is extended
// twice has only its first place, so that it cannot undo what was laid over it.
func (r *reader) load(in Input) layers {
	l := &loader{reader: r, bases: in.Bases, seen: map[location]bool{}}
	if len(in.Data) > MaxSize {
		r.faults = append(r.faults, Fault{Place: Place{File: in.Name}, Problem: "the file is over the limit of 1 MiB: check that it is the config"})
		return nil
	}
	l.add(location{path: in.Name}, in.Data)
	return l.roots
}

func (l *loader) add(at location, data []byte) {
	l.seen[at.identity()], l.size = true, l.size+len(data)
	parsed, fault := parse(data)
	if fault != nil {
		fault.File = at.String()
		l.faults = append(l.faults, *fault)
	}
	if parsed == nil {
		return
	}
	root := node{parsed, at.String()}
	l.chain = append(l.chain, at)
	for _, e := range l.entries(root, "") {
		if e.key.Value != ExtendsKey {
			continue
		}
		for _, item := range e.value.items() {
			var ref string
			faults := len(l.faults)
			Value(&ref, Text).read(l.reader, layers{item}, ExtendsKey)
			if len(l.faults) > faults || l.stopped() {
				continue
			}
			if err := l.extend(at, strings.TrimSpace(ref)); err != nil {
				l.failf(item, ExtendsKey, "%v", err)
			}
		}
	}
	l.chain = l.chain[:len(l.chain)-1]
	l.roots = append(l.roots, root)
}

func (l *loader) extend(from location, ref string) error {
	if ref == "" {
		return errors.New("names no file: give a path, or remove it")
	}
	if brokerurl.Scheme(ref) != "" {
		return fmt.Errorf("%s is a URL: give the path of a file", brokerurl.Redact(ref))
	}
	at := from.follow(ref)
	identity := at.identity()
	switch start := slices.IndexFunc(l.chain, func(other location) bool { return other.identity() == identity }); {
	case start >= 0:
		var cycle []string
		for _, link := range append(slices.Clone(l.chain[start:]), at) {
			cycle = append(cycle, link.String())
		}
		return fmt.Errorf("the files extend one another in a cycle, %s: remove one of these links", strings.Join(cycle, " -> "))
	case l.seen[identity]:
		return nil
	case len(l.seen) >= maxFiles:
		return fmt.Errorf("the config is over the limit of %d files: merge some", maxFiles)
	}
	data, err := l.readFile(at)
	if err != nil {
		return err
	}
	if l.size+len(data) > MaxSize {
		return fmt.Errorf("with %s, the config's files are over the limit of 1 MiB together: check that it is a config, or shorten them", at)
	}
	l.add(at, data)
	return nil
}

// readFile reads no more than shows that the files are too large.
func (l *loader) readFile(at location) (data []byte, err error) {
	var file fs.File
	switch base, known := l.bases[at.base]; {
	case at.base == "":
		file, err = os.Open(at.path)
	case !known:
		return nil, fmt.Errorf("there is no base named %q (%s): pass brokers.WithBase(%[1]q, files) when loading the config or, on the command line, --base %[1]s=FOLDER",
			at.base, Suggest(at.base, slices.Sorted(maps.Keys(l.bases))))
	case !fs.ValidPath(at.path):
		return nil, fmt.Errorf("%s is outside its base: keep the path within it", at)
	default:
		file, err = base.Open(at.path)
	}
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, int64(MaxSize-l.size+1)))
	}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s (%w): correct the path, which is relative to this file", at, err)
	}
	return data, nil
}
