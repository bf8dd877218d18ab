// Package yamlconfig reads a YAML file into Go values by a table of [Keys]. It
// replaces environment variables, remembers each key's line, and explains mistakes.
// It knows none of Mulligan's settings.
//
// It stands in for the parser's own decoding, which can neither tell a key's
// line afterwards nor keep a variable's value from being read as YAML.
package yamlconfig

import (
	"errors"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	// MaxSize is the most bytes that a file may have.
	MaxSize = 1 << 20
	// FaultLimit keeps the report on a file that is no config at all short.
	FaultLimit = 10

	maxExpandedSize = 4 << 20
	maxNameLength   = 255
)

var errExpandsTooFar = errors.New("the config is over the limit of 4 MiB once its aliases, << and variables are written out: use fewer or shorter ones")

// Fault is a mistake in a file.
type Fault struct {
	// Line is 0, and Key empty, for a fault of the whole file.
	Line int
	// Key is the path to the setting, such as "consumers.billing.topic".
	Key string
	// Problem gives the cause and the cure.
	Problem string
}

// Lines has the line of each key in a file, by its path.
type Lines map[string]int

// Nearest returns the line of key or, if the file leaves it out, of its nearest parent.
func (l Lines) Nearest(key string) int {
	for key != "" && l[key] == 0 {
		key = key[:max(strings.LastIndex(key, "."), 0)]
	}
	return l[key]
}

// Read stores the values in data where keys says, and returns at most [FaultLimit]
// faults. example names the least that a file needs, for the fault of an empty one.
func Read(data []byte, keys Keys, example string) (Lines, []Fault) {
	root, fault := parse(data)
	if fault != nil {
		return nil, []Fault{*fault}
	}
	if root == nil {
		return nil, []Fault{{Problem: "the file is empty: it needs at least " + example}}
	}
	r := &reader{lines: Lines{}, flattened: map[*yaml.Node][]entry{}, room: maxExpandedSize}
	r.section(root, "", keys)
	return r.lines, r.faults
}
