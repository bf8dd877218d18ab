package yamlconfig

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/mulligan/mulligan/brokers/internal/brokerurl"
)

// entrySize is the least that an entry takes beside its key when it is written out.
const entrySize = len(": x\n")

// reader walks a YAML tree and gathers its faults.
type reader struct {
	lines     Lines
	faults    []Fault
	flattened map[*yaml.Node][]entry
	// room is what is left of maxExpandedSize. All reading stops once it is negative.
	room int
	// unset is nil except within [AllowUnset].
	unset **Unset
}

type entry struct{ key, value *yaml.Node }

func (r *reader) failf(node *yaml.Node, path, format string, args ...any) {
	if !r.stopped() {
		r.faults = append(r.faults, Fault{Line: node.Line, Key: path, Problem: fmt.Sprintf(format, args...)})
	}
}

func (r *reader) stopped() bool { return len(r.faults) >= FaultLimit || r.room < 0 }

// count takes size bytes from the room, each time that they are read: a few
// aliases can stand for gigabytes.
func (r *reader) count(node *yaml.Node, path string, size int) {
	if size > r.room {
		r.failf(node, path, "%v", errExpandsTooFar)
	}
	r.room -= size
}

// section reads a mapping whose keys are fixed.
func (r *reader) section(node *yaml.Node, path string, known Keys) {
	for _, e := range r.entries(node, path) {
		name := e.key.Value
		r.count(node, path, len(name))
		field, ok := known[name]
		switch {
		case r.stopped():
			return
		case ok:
			field.read(r, e.value, r.enter(path, e.key))
		case path == "" && strings.HasPrefix(name, "x-"): // a place for anchors, as in Compose files
		case isNull(e.value) && dealias(node).Style == yaml.FlowStyle: // it may be the end of a password
			r.failf(e.key, path, "inside { }, a comma starts a key that has no value: put quotes around a value with a comma")
		default:
			r.failf(e.key, path, "unknown key %.60q (%s)", brokerurl.RedactName(name), Suggest(name, known.candidates()))
		}
	}
}

// candidates lists the keys, and then the paths of their hints.
func (k Keys) candidates() []string {
	names := slices.Sorted(maps.Keys(k))
	var paths []string
	for _, name := range names {
		for _, hint := range slices.Sorted(maps.Keys(k[name].hints)) {
			paths = append(paths, name+"."+hint)
		}
	}
	return append(names, paths...)
}

func (r *reader) enter(parent string, key *yaml.Node) string {
	path := strings.TrimPrefix(parent+"."+key.Value, ".")
	r.lines[path] = key.Line
	return path
}

// entries returns a mapping's entries, followed by those that it takes in with
// "<<" and does not override. Each mapping is flattened once, which stops both
// a cycle of anchors and a tower of them.
func (r *reader) entries(node *yaml.Node, path string) []entry {
	mapping := dealias(node)
	if done, ok := r.flattened[mapping]; ok || isNull(mapping) || r.stopped() {
		return done
	}
	if mapping.Kind != yaml.MappingNode {
		r.failf(node, path, "must be a mapping: indented lines of the form key: value")
		return nil
	}
	r.flattened[mapping] = nil

	var all []entry
	var merged []*yaml.Node
	lines := map[string]int{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, val := dealias(pair[0]), pair[1]
		r.count(node, path, len(key.Value))
		switch {
		case r.stopped():
			return nil
		case key.Tag == "!!merge" && dealias(val).Kind == yaml.SequenceNode:
			r.count(node, path, len(dealias(val).Content)*entrySize)
			merged = append(merged, dealias(val).Content...)
		case key.Tag == "!!merge":
			merged = append(merged, val)
		case lines[key.Value] > 0:
			r.failf(key, path, "key %.60q is already set on line %d: keep one", key.Value, lines[key.Value])
		default:
			lines[key.Value] = key.Line
			all = append(all, entry{key, val})
		}
	}
	for _, other := range merged {
		for _, e := range r.entries(other, path) {
			r.count(node, path, len(e.key.Value)+entrySize)
			if r.stopped() {
				return nil
			}
			if lines[e.key.Value] == 0 {
				lines[e.key.Value] = e.key.Line
				all = append(all, e)
			}
		}
	}
	r.flattened[mapping] = all
	return all
}

func dealias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Tag == "!!null" }
