package yamlconfig

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// parse returns the root of the one document in data, or nil if there is none.
func parse(data []byte) (root *yaml.Node, _ *Fault) {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxFault(data, err)
		case document.Content[0].Tag == "!!null":
		case root != nil:
			return nil, &Fault{Place: Place{Line: document.Line}, Problem: "a second YAML document starts here: keep the config in one"}
		default:
			root = document.Content[0]
		}
	}
}

var yamlErrorPrefix = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

// syntaxHints are for the mistakes that the parser explains worst.
var syntaxHints = []struct {
	pattern *regexp.Regexp
	cure    string
}{
	{regexp.MustCompile(`(?m)^ *\t`), "indent with spaces, not tabs"},
	{regexp.MustCompile("(?m)^```"), "remove the Markdown fence"},
	{regexp.MustCompile(`(?m)^[^#\n]*\x{a0}`), "replace the no-break space with a plain one"},
	{regexp.MustCompile(`(?m)^[^#"'\n]*[^$"'\n]\{(topic|consumer|service)\}`), `put quotes around a name with placeholders, as in "{topic}-{consumer}"`},
	{regexp.MustCompile(`(?m)^extends: *[\w.-]+: `), "write NAME:PATH with no space"},
	{regexp.MustCompile(`(?m)^[^#\n]*[^$]\{[^"'\n]*\$\{`), `inside { }, put quotes around "${VAR}"`},
}

// syntaxFault adds to the parser's error the first hint that fits data.
func syntaxFault(data []byte, err error) *Fault {
	fault := &Fault{Problem: err.Error()}
	if match := yamlErrorPrefix.FindStringSubmatch(fault.Problem); match != nil {
		fault.Line, _ = strconv.Atoi(match[1])
		fault.Problem = strings.TrimPrefix(fault.Problem, match[0])
	}
	if strings.HasPrefix(fault.Problem, "unknown anchor") { // its name may be a password
		fault.Problem = "a value starts with * but names no anchor: define the anchor above it, or put quotes around the value"
	}
	fault.Problem = "not valid YAML: " + fault.Problem
	for _, hint := range syntaxHints {
		if at := hint.pattern.FindIndex(data); at != nil {
			fault.Problem += fmt.Sprintf(" (line %d: %s)", 1+bytes.Count(data[:at[1]], []byte("\n")), hint.cure)
			break
		}
	}
	return fault
}
