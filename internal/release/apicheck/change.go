package main

import (
	"fmt"
	"path"
	"regexp"
	"strings"
)

// change is one incompatible change to the API.
type change struct {
	// text is apidiff's line.
	text string
	// pkg is the package's path within the module.
	pkg string
	// words are the names that it touches. A change to a field or a method
	// touches its type too, since a program may implement or build that type.
	words []string
	// spellings are the ways in which the changelog can name it, the most exact first.
	spellings []string
}

var (
	removedPackage = regexp.MustCompile(`^package (\S+): removed$`)
	// As in "./brokers.Open: removed" and "./brokers.(*Client).Close, method set of *Client: removed".
	changedName = regexp.MustCompile(`^(?:\./)?(\S*?/?[^/.\s]+)\.(?:\(\*)?(\w+)(?:\[.*?\])?\)?(?:\.(\w+))?[:,] `)
)

// parseChange refuses a line that it does not know, so that no change passes unread.
func parseChange(module, line string) (change, error) {
	text := strings.TrimPrefix(line, "- ")
	if match := removedPackage.FindStringSubmatch(text); match != nil {
		pkg := strings.TrimPrefix(match[1], module+"/")
		return change{text: text, pkg: pkg, words: []string{path.Base(pkg)}, spellings: []string{pkg, match[1]}}, nil
	}
	match := changedName.FindStringSubmatch(text)
	if match == nil {
		return change{}, fmt.Errorf("cannot tell what this line of apidiff's is about: %s", line)
	}
	pkg, name, member := match[1], match[2], match[3]
	qualified := path.Base(pkg) + "." + name
	if member == "" {
		return change{text: text, pkg: pkg, words: []string{name}, spellings: []string{qualified}}, nil
	}
	return change{
		text:      text,
		pkg:       pkg,
		words:     []string{name, member},
		spellings: []string{qualified + "." + member, name + "." + member, qualified},
	}, nil
}

// isPublic leaves out programs. apidiff itself leaves out internal packages.
func (c change) isPublic() bool {
	top, _, _ := strings.Cut(c.pkg, "/")
	return top != "examples" && top != "cmd"
}
