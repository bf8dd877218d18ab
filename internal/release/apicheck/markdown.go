package main

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const changelogFile = "CHANGELOG.md"

// readManual returns the README and the pages under docs.
func readManual(root string) (string, error) {
	pages := []string{"README.md"}
	for _, pattern := range []string{"docs/*.md", "docs/*/*.md"} {
		found, err := fs.Glob(os.DirFS(root), pattern)
		if err != nil {
			return "", err
		}
		pages = append(pages, found...)
	}
	var texts []string
	for _, page := range pages {
		text, err := os.ReadFile(filepath.Join(root, page))
		if err != nil {
			return "", err
		}
		texts = append(texts, string(text))
	}
	return strings.Join(texts, "\n\n"), nil
}

// readChangelog leaves out the released changelog's lines, which tell of earlier changes.
func readChangelog(released, today string) (string, error) {
	old, err := changelogLines(released)
	if err != nil {
		return "", err
	}
	lines, err := changelogLines(today)
	if err != nil {
		return "", err
	}
	added := slices.DeleteFunc(lines, func(line string) bool { return line != "" && slices.Contains(old, line) })
	return strings.Join(added, "\n"), nil
}

func changelogLines(root string) ([]string, error) {
	text, err := os.ReadFile(filepath.Join(root, changelogFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return strings.Split(string(text), "\n"), err
}

var (
	// code matches fenced blocks and spans. Prose does not count, since it uses
	// words such as Open and Close in their plain sense.
	code = regexp.MustCompile("(?s)```.*?```|`[^`]+`")
	word = regexp.MustCompile(`\w+`)
	// wholeName matches an import path, or an identifier with all that qualifies it.
	wholeName = regexp.MustCompile(`\w+(?:[./-]\w+)*`)
	receiver  = regexp.MustCompile(`\(\*(\w+)\)`)
)

type names map[string]bool

func (n names) hasAny(wanted []string) bool {
	return slices.ContainsFunc(wanted, func(name string) bool { return n[name] })
}

// wordsIn takes names apart, since an example calls a method on a variable and not on its type.
func wordsIn(markdown string) names { return findInCode(markdown, word) }

// namesIn keeps names whole, so that a mention of one method stands for no other.
func namesIn(markdown string) names {
	return findInCode(receiver.ReplaceAllString(markdown, "$1"), wholeName)
}

func findInCode(markdown string, pattern *regexp.Regexp) names {
	found := names{}
	for _, text := range code.FindAllString(markdown, -1) {
		for _, name := range pattern.FindAllString(text, -1) {
			found[name] = true
		}
	}
	return found
}
