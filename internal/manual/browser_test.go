//go:build unix

package manual_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/html"
)

// clickThrough opens address, and then clicks the link or the button with each
// label in turn, as a browser without JavaScript would.
func clickThrough(t *testing.T, address string, labels []string) {
	t.Helper()
	current := load(t, address, nil)
	for _, label := range labels {
		current = current.click(t, label)
	}
}

type webPage struct {
	url  *url.URL
	root *html.Node
}

// load gets address, or posts form to it if there is one.
func load(t *testing.T, address string, form url.Values) webPage {
	t.Helper()
	method := http.MethodGet
	if form != nil {
		method = http.MethodPost
	}
	req, err := http.NewRequestWithContext(t.Context(), method, address, strings.NewReader(form.Encode()))
	require.NoError(t, err)
	if form != nil {
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		req.Header.Set("Origin", "http://"+req.URL.Host)
	}
	resp, err := http.DefaultClient.Do(req)
	require.NoError(t, err)
	defer func() { _ = resp.Body.Close() }()
	root, err := html.Parse(resp.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, resp.StatusCode, textOf(root))
	return webPage{url: resp.Request.URL, root: root}
}

func (p webPage) click(t *testing.T, label string) webPage {
	t.Helper()
	for node := range p.root.Descendants() {
		if node.Type != html.ElementNode || textOf(node) != label {
			continue
		}
		if node.Data == "a" {
			return load(t, p.resolve(t, attribute(node, "href")), nil)
		}
		for form := range node.Ancestors() {
			if node.Data == "button" && form.Data == "form" {
				return load(t, p.resolve(t, attribute(form, "action")), inputsOf(form))
			}
		}
	}
	t.Fatalf("%s has no link or button %q:\n%s", p.url, label, textOf(p.root))
	return webPage{}
}

func (p webPage) resolve(t *testing.T, reference string) string {
	t.Helper()
	address, err := p.url.Parse(reference)
	require.NoError(t, err)
	return address.String()
}

func inputsOf(form *html.Node) url.Values {
	values := url.Values{}
	for node := range form.Descendants() {
		if node.Type == html.ElementNode && node.Data == "input" {
			values.Add(attribute(node, "name"), attribute(node, "value"))
		}
	}
	return values
}

func attribute(node *html.Node, name string) string {
	for _, attr := range node.Attr {
		if attr.Key == name {
			return attr.Val
		}
	}
	return ""
}

func textOf(node *html.Node) string {
	var words []string
	for child := range node.Descendants() {
		if child.Type == html.TextNode {
			words = append(words, strings.Fields(child.Data)...)
		}
	}
	return strings.Join(words, " ")
}
