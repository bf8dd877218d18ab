package manual_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const architecture = "docs/internals/architecture.md"

func TestTheArchitectureListsEveryMethodOfTheDriverContract(t *testing.T) {
	declared := map[string][]string{}
	for _, path := range glob(t, "brokers/driver/*.go") {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		require.NoError(t, err)
		for node := range ast.Preorder(file) {
			if spec, ok := node.(*ast.TypeSpec); ok {
				declared[spec.Name.Name] = methodsOf(spec)
			}
		}
	}

	row := regexp.MustCompile("^\\|(?: `driver\\.(\\w+)`[^|]*| )\\|([^|]*)\\|")
	listed, current := map[string][]string{}, ""
	for _, line := range readPage(t, architecture).prose {
		cells := row.FindStringSubmatch(line.text)
		if cells == nil {
			continue
		}
		if cells[1] != "" {
			current = cells[1]
		}
		for _, method := range codeSpan.FindAllStringSubmatch(cells[2], -1) {
			listed[current] = append(listed[current], method[1])
		}
	}

	require.Contains(t, declared, "Broker")
	for name, methods := range declared {
		assert.ElementsMatch(t, methods, listed[name], name)
	}
}

// methodsOf leaves out those of an embedded interface, and has none for any other type.
func methodsOf(spec *ast.TypeSpec) (names []string) {
	if declared, ok := spec.Type.(*ast.InterfaceType); ok {
		for _, method := range declared.Methods.List {
			for _, name := range method.Names {
				names = append(names, name.Name)
			}
		}
	}
	return names
}

func TestEveryDriverHasThePartsThatTheArchitectureNames(t *testing.T) {
	part := regexp.MustCompile("^\\| `([a-z]+(?:\\.go)?)` \\|")
	var parts []string
	for _, line := range readPage(t, architecture).prose {
		if cells := part.FindStringSubmatch(line.text); cells != nil {
			parts = append(parts, cells[1])
		}
	}
	require.NotEmpty(t, parts)
	for _, driver := range []string{"kafka", "rabbitmq", "sqs"} {
		for _, part := range parts {
			if strings.HasSuffix(part, ".go") {
				assert.FileExists(t, filepath.Join(root, "brokers", driver, part))
			} else {
				assert.DirExists(t, filepath.Join(root, "brokers", driver, "internal", part))
			}
		}
	}
}
