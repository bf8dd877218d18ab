package yamlconfig

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mulligan/mulligan/brokers/internal/brokerurl"
)

// reader walks the trees of a config's files and gathers their faults.
type reader struct {
	places    Places
	faults    []Fault
	flattened flattened
	// room is what is left of maxExpandedSize. All reading stops once it is negative.
	room int
	// unset is nil except within [AllowUnset].
	unset **Unset
}

func (r *reader) failf(at node, path, format string, args ...any) {
	if !r.stopped() {
		r.faults = append(r.faults, Fault{Place: at.place(), Key: path, Problem: fmt.Sprintf(format, args...)})
	}
}

func (r *reader) stopped() bool { return len(r.faults) >= FaultLimit || r.room < 0 }

// count takes size bytes from the room, each time that they are read: a few
// aliases can stand for gigabytes.
func (r *reader) count(at node, path string, size int) {
	if size > r.room {
		r.failf(at, path, "%v", errExpandsTooFar)
	}
	r.room -= size
}

// section reads mappings whose keys are fixed.
func (r *reader) section(mappings layers, path string, known Keys) {
	entries := r.merge(mappings, path, known)
	var last []*mergedEntry
	for _, e := range entries {
		name := e.key.Value
		field, ok := known[name]
		switch {
		case r.stopped():
			return
		case ok && field.readsLast:
			last = append(last, e)
		case ok:
			field.read(r, e.values, r.enter(path, e.key))
		case path == "" && name == ExtendsKey:
		case path == "" && strings.HasPrefix(name, "x-"): // a place for anchors, as in Compose files
		case e.values.top().isNull() && e.inFlow: // it may be the end of a password
			r.failf(e.key, path, "inside { }, a comma starts a key that has no value: put quotes around a value with a comma")
		default:
			r.failf(e.key, path, "unknown key %.60q (%s)", brokerurl.RedactName(name), Suggest(name, known.candidates(path)))
		}
	}
	for _, e := range last {
		known[e.key.Value].read(r, e.values, r.enter(path, e.key))
	}
}

// candidates lists the keys of the section at path, and then the paths of their hints.
func (k Keys) candidates(path string) []string {
	names := slices.Sorted(maps.Keys(k))
	var paths []string
	for _, name := range names {
		for _, hint := range slices.Sorted(maps.Keys(k[name].hints)) {
			paths = append(paths, name+"."+hint)
		}
	}
	if path == "" {
		names = append(names, ExtendsKey)
		slices.Sort(names)
	}
	return append(names, paths...)
}

func (r *reader) enter(parent string, key node) string {
	path := strings.TrimPrefix(parent+"."+key.Value, ".")
	r.places[path] = key.place()
	return path
}
