package yamlconfig

import (
	"slices"

	"go.yaml.in/yaml/v3"
)

// entrySize is the least that an entry takes beside its key when it is written out.
const entrySize = len(": x\n")

// entry is a key of one mapping.
type entry struct{ key, value node }

// flattened remembers the entries of each mapping.
type flattened map[*yaml.Node][]entry

// mergedEntry is a key of several mappings. key is where it stands in the last that has it.
type mergedEntry struct {
	key    node
	values layers
	// inFlow is set if that mapping is written in { }.
	inFlow bool
}

// merge lays mappings over one another, key by key. known says which keys replace others.
func (r *reader) merge(mappings layers, path string, known Keys) []*mergedEntry {
	var all []*mergedEntry
	byName := map[string]*mergedEntry{}
	for _, mapping := range mappings {
		entries := r.entries(mapping, path)
		for _, e := range entries {
			for _, name := range known[e.key.Value].replaces {
				if replaced := byName[name]; replaced != nil {
					replaced.values = nil
				}
			}
		}
		for _, e := range entries {
			r.count(mapping, path, len(e.key.Value))
			merged := byName[e.key.Value]
			if merged == nil {
				merged = &mergedEntry{}
				all, byName[e.key.Value] = append(all, merged), merged
			}
			merged.key, merged.values, merged.inFlow = e.key, append(merged.values, e.value), mapping.dealias().Style == yaml.FlowStyle
		}
	}
	return slices.DeleteFunc(all, func(e *mergedEntry) bool { return len(e.values) == 0 })
}

// entries returns a mapping's entries, followed by those that it takes in with
// "<<" and does not override. Each mapping is flattened once, which stops both
// a cycle of anchors and a tower of them.
func (r *reader) entries(at node, path string) []entry {
	mapping := at.dealias()
	if done, ok := r.flattened[mapping.Node]; ok || mapping.isNull() || r.stopped() {
		return done
	}
	r.flattened[mapping.Node] = nil
	if mapping.Kind != yaml.MappingNode {
		r.failf(at, path, "must be a mapping: indented lines of the form key: value")
		return nil
	}

	var all []entry
	var merged []node
	lines := map[string]int{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, val := mapping.beside(pair[0]).dealias(), mapping.beside(pair[1])
		r.count(at, path, len(key.Value))
		switch {
		case r.stopped():
			return nil
		case key.Tag == "!!merge":
			r.count(at, path, len(val.items())*entrySize)
			merged = append(merged, val.items()...)
		case lines[key.Value] > 0:
			r.failf(key, path, "key %.60q is already set on line %d: keep one", key.Value, lines[key.Value])
		default:
			lines[key.Value] = key.Line
			all = append(all, entry{key, val})
		}
	}
	for _, other := range merged {
		for _, e := range r.entries(other, path) {
			r.count(at, path, len(e.key.Value)+entrySize)
			if r.stopped() {
				return nil
			}
			if lines[e.key.Value] == 0 {
				lines[e.key.Value] = e.key.Line
				all = append(all, e)
			}
		}
	}
	r.flattened[mapping.Node] = all
	return all
}
