package yamlconfig

import (
	"errors"

	"go.yaml.in/yaml/v3"
)

// Keys are those that a mapping may have.
type Keys map[string]Field

// Field says how the value of one key is read, and where it is stored.
type Field struct {
	read func(r *reader, node *yaml.Node, path string)
	// hints are keys inside this one that people put beside it by mistake.
	hints Keys
}

// Value is a single value.
func Value[T any](target *T, parse func(string) (T, error)) Field {
	return Field{read: func(r *reader, node *yaml.Node, path string) {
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
		if name, ok := errors.AsType[unsetError](err); ok && r.unset != nil {
			*r.unset = &Unset{Name: string(name), Fault: Fault{Line: node.Line, Key: path, Problem: err.Error()}}
		} else if err != nil {
			r.failf(node, path, "%v", err)
		}
	}}
}

// Optional is a [Value] whose target stays nil if the key is left out.
func Optional[T any](target **T, parse func(string) (T, error)) Field {
	return Field{read: func(r *reader, node *yaml.Node, path string) {
		*target = new(T)
		Value(*target, parse).read(r, node, path)
	}}
}

// Section is a mapping whose keys are fixed.
func Section(keys Keys) Field {
	return Field{read: func(r *reader, node *yaml.Node, path string) { r.section(node, path, keys) }}
}

// HintedSection is a [Section] whose keys are suggested for an unknown key beside it.
func HintedSection(keys Keys) Field {
	return Field{read: Section(keys).read, hints: keys}
}

// OptionalSection is a [Section] whose target stays nil if the key is left out.
func OptionalSection[T any](target **T, keysOf func(*T) Keys) Field {
	return Field{read: func(r *reader, node *yaml.Node, path string) {
		*target = new(T)
		r.section(node, path, keysOf(*target))
	}}
}

// Switch also takes true for section with no keys, and false for leaving it out.
func Switch(section Field) Field {
	return Field{read: func(r *reader, node *yaml.Node, path string) {
		on := true
		if scalar := dealias(node); scalar.Kind == yaml.ScalarNode && !isNull(scalar) {
			Value(&on, Bool).read(r, node, path)
			node = &yaml.Node{Tag: "!!null"}
		}
		if on {
			section.read(r, node, path)
		}
	}}
}

// Named is a mapping from at most limit names, which the user chooses, to sections.
func Named[T any](target *map[string]T, limit int, keysOf func(*T) Keys) Field {
	return Field{read: func(r *reader, node *yaml.Node, path string) {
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
	}}
}

// Unset is an environment variable that a file names, and that is not set.
type Unset struct {
	Name string
	Fault
}

// AllowUnset makes such a variable within field no fault of the file. The last is stored in found.
func AllowUnset(found **Unset, field Field) Field {
	return Field{read: func(r *reader, node *yaml.Node, path string) {
		outer := r.unset
		r.unset = found
		field.read(r, node, path)
		r.unset = outer
	}}
}
