package manual_test

import (
	"go/ast"
	"go/parser"
	"go/scanner"
	"go/token"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var notShown = regexp.MustCompile(`(?m)^\s*(check\(err\)|.* // not shown)$`)

// tokens returns code with no comments and no layout.
func tokens(code string) string {
	var s scanner.Scanner
	s.Init(token.NewFileSet().AddFile("", -1, len(code)), []byte(code), nil, 0)
	words := []string{""}
	for _, kind, word := s.Scan(); kind != token.EOF; _, kind, word = s.Scan() {
		if !kind.IsLiteral() {
			word = kind.String()
		}
		words = append(words, word)
	}
	return strings.Join(words, " ") + " "
}

func compiled(t *testing.T, patterns ...string) (files []string) {
	t.Helper()
	for _, pattern := range patterns {
		for _, name := range glob(t, pattern) {
			code, err := os.ReadFile(name)
			require.NoError(t, err)
			files = append(files, tokens(notShown.ReplaceAllString(string(code), "")))
		}
	}
	return files
}

func assertExcerpt(t *testing.T, block passage, files []string) {
	t.Helper()
	excerpt := tokens(block.text)
	if !slices.ContainsFunc(files, func(file string) bool { return strings.Contains(file, excerpt) }) {
		t.Errorf("%s: no compiled file holds this block; change the page and internal/manual together:\n%s", block.where, block.text)
	}
}

func TestGoBlocksAreCompiled(t *testing.T) {
	files := compiled(t, "internal/manual/*.go", "examples/*/*.go", "*/example_test.go", "*/*/example_test.go")
	for _, block := range blocksIn(t, "go", readManual(t)...) {
		if strings.HasPrefix(block.where, gettingStarted+":") {
			continue // a whole program, which its own test compiles and runs
		}
		assertExcerpt(t, block, files)
	}
}

func TestQualifiedNamesExist(t *testing.T) {
	declared := map[string][]string{}
	for _, dir := range []string{
		"brokers", "brokers/brokertest", "brokers/driver", "brokers/kafka", "brokers/kafka/mskiam", "brokers/memory", "brokers/rabbitmq", "brokers/sqs",
		"deadletter", "deadletter/archive", "deadletter/console", "middleware", "middleware/cqrsconfig", "middleware/telemetry", "retry",
	} {
		declared[path.Base(dir)] = declarations(t, dir)
	}
	// A name in capitals alone is a placeholder, as in brokers.NAME.
	qualified := regexp.MustCompile(`\b([a-z]+)\.([A-Z]\w*[a-z]\w*|HTTP)`)
	for _, span := range spansIn(readManual(t)...) {
		for _, match := range qualified.FindAllStringSubmatch(span.text, -1) {
			if names, ours := declared[match[1]]; ours {
				assert.True(t, slices.Contains(names, match[2]), "%s: there is no %s", span.where, match[0])
			}
		}
	}
}

func declarations(t *testing.T, dir string) (names []string) {
	t.Helper()
	for _, name := range glob(t, dir+"/*.go") {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		require.NoError(t, err)
		ast.Inspect(file, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.File, *ast.GenDecl:
				return true
			case *ast.FuncDecl:
				if node.Recv == nil {
					names = append(names, node.Name.Name)
				}
			case *ast.TypeSpec:
				names = append(names, node.Name.Name)
			case *ast.ValueSpec:
				for _, ident := range node.Names {
					names = append(names, ident.Name)
				}
			}
			return false
		})
	}
	return names
}
