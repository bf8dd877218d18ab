package yamlconfig

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
)

var (
	reference = regexp.MustCompile(`\$\$\{|\$\{[^}]*\}?`)
	variable  = regexp.MustCompile(`^\$\{([A-Za-z_]\w*)(:-[^{]*)?\}$`)
)

// unsetError is the name of an environment variable that is not set.
type unsetError string

func (name unsetError) Error() string {
	return fmt.Sprintf("the environment variable %.255s is not set: set it, or give a default with ${%.255[1]s:-default}", string(name))
}

// expand replaces ${VAR} and ${VAR:-default}, in one pass, so that nothing in
// a variable's value has a meaning. $${ stands for ${, and any other $ for itself.
// It takes in no more values once they add up to more than room bytes.
func expand(text string, room int) (expanded string, err error) {
	expanded = reference.ReplaceAllStringFunc(text, func(ref string) string {
		if room < 0 {
			return ""
		}
		if ref == "$${" {
			return "${"
		}
		match := variable.FindStringSubmatch(ref)
		if match == nil {
			// The text may be part of a password, so the error does not quote it.
			err = errors.New("a ${ starts no variable: write ${VAR} or ${VAR:-default}, not nested, or $${ for the characters themselves")
			return ""
		}
		name, fallback := match[1], match[2]
		val, set := os.LookupEnv(name)
		switch {
		case val == "" && fallback != "":
			return strings.TrimPrefix(fallback, ":-")
		case !set:
			err = unsetError(name)
		}
		room -= len(val)
		return val
	})
	return expanded, err
}
