package brokers

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// faultLimit keeps the report on a file that is no config at all short.
const faultLimit = 10

// entrySize is the least that an entry takes beside its key when it is written out.
const entrySize = len(": x\n")

// reader walks a YAML tree and gathers its faults. It stands in for the
// parser's own decoding, which can neither tell a key's line afterwards nor
// keep a variable's value from being read as YAML.
type reader struct {
	source    *source
	errs      []error
	flattened map[*yaml.Node][]entry
	// room is what is left of maxExpandedSize. All reading stops once it is negative.
	room int
}

// setter reads the node at path into its place in the config.
type setter func(node *yaml.Node, path string)

type keys map[string]setter

type entry struct{ key, value *yaml.Node }

func (r *reader) failf(node *yaml.Node, path, format string, args ...any) {
	if !r.stopped() {
		r.errs = append(r.errs, r.fault(node, path, fmt.Sprintf(format, args...)))
	}
}

func (r *reader) fault(node *yaml.Node, path, problem string) *ConfigError {
	return &ConfigError{File: r.source.file, Line: node.Line, Key: path, Problem: problem}
}

func (r *reader) stopped() bool { return len(r.errs) >= faultLimit || r.room < 0 }

// count takes size bytes from the room, each time that they are read: a few
// aliases can stand for gigabytes.
func (r *reader) count(node *yaml.Node, path string, size int) {
	if size > r.room {
		r.failf(node, path, "%v", errExpandsTooFar)
	}
	r.room -= size
}

// section reads a mapping whose keys are fixed.
func (r *reader) section(node *yaml.Node, path string, known keys) {
	for _, e := range r.entries(node, path) {
		name := e.key.Value
		r.count(node, path, len(name))
		set, ok := known[name]
		switch {
		case r.stopped():
			return
		case ok:
			set(e.value, r.enter(path, e.key))
		case path == "" && strings.HasPrefix(name, "x-"): // a place for anchors, as in Compose files
		case isNull(e.value) && dealias(node).Style == yaml.FlowStyle: // it may be the end of a password
			r.failf(e.key, path, "inside { }, a comma starts a key that has no value: put quotes around a value with a comma")
		default:
			r.failf(e.key, path, "unknown key %.60q (%s)", withoutCredentials(name), r.suggestKey(name, known))
		}
	}
}

func (r *reader) suggestKey(name string, known keys) string {
	candidates := sortedKeys(known)
	if known["retry"] != nil {
		for _, key := range sortedKeys(r.retryKeys(new(RetryConfig))) {
			candidates = append(candidates, "retry."+key)
		}
	}
	return suggest(name, candidates)
}

func (r *reader) subsection(known keys) setter {
	return func(node *yaml.Node, path string) { r.section(node, path, known) }
}

// named reads a mapping from at most limit names, which the user chooses, to sections.
func named[T any](r *reader, target *map[string]T, limit int, keysOf func(*T) keys) setter {
	return func(node *yaml.Node, path string) {
		*target = map[string]T{}
		entries := r.entries(node, path)
		if len(entries) > limit {
			r.failf(node, path, "has %d entries, over the limit of %d: split the config", len(entries), limit)
			return
		}
		for _, e := range entries {
			if len(e.key.Value) > maxNameLength {
				r.failf(e.key, path, "a name is over the limit of %d bytes: shorten it", maxNameLength)
				continue
			}
			var item T
			r.section(e.value, r.enter(path, e.key), keysOf(&item))
			(*target)[e.key.Value] = item
		}
	}
}

func value[T any](r *reader, target *T, parse func(string) (T, error)) setter {
	return func(node *yaml.Node, path string) {
		scalar := dealias(node)
		if isNull(scalar) {
			r.failf(node, path, "has no value: give one, or remove the key")
			return
		}
		if scalar.Kind != yaml.ScalarNode {
			r.failf(node, path, "must be a single value, not a list or a mapping")
			return
		}
		text, err := expand(scalar.Value, r.room)
		r.count(node, path, max(len(text), len(scalar.Value)))
		if err == nil {
			*target, err = parse(text)
		}
		section, _, _ := strings.Cut(path, ".")
		if unset, ok := errors.AsType[unsetError](err); ok && (section == archiveSection || section == alertsSection) {
			r.source.unset[section] = unsetVariable{string(unset), r.fault(node, path, err.Error())}
		} else if err != nil {
			r.failf(node, path, "%v", err)
		}
	}
}

func optional[T any](r *reader, target **T, parse func(string) (T, error)) setter {
	return func(node *yaml.Node, path string) {
		*target = new(T)
		value(r, *target, parse)(node, path)
	}
}

func (r *reader) enter(parent string, key *yaml.Node) string {
	path := strings.TrimPrefix(parent+"."+key.Value, ".")
	r.source.lines[path] = key.Line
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
