package console_test

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter/console"
)

func TestReadOnlyUnlessAsked(t *testing.T) {
	onVirtualClock(t, func(t *testing.T) {
		s := newVirtualFixture(t, true)
		s.add(series("timeout", 1)...)
		for _, path := range []string{"groups?consumer=billing", "letters?consumer=billing", "letter?consumer=billing&id=timeout-0"} {
			require.NotRegexp(t, `(href|action)="(redrive|delete|edit)`, s.get(path).body)
		}
		for _, path := range []string{"redrive", "delete", "edit", "stop"} {
			p := s.do(http.MethodPost, s.url(path+"?consumer=billing&id=timeout-0&snapshot=1"), url.Values{"ticket": {"ABCDEFGHIJKLMNOPQRSTUVWXYZ"}})
			require.Equal(t, http.StatusForbidden, p.StatusCode)
			require.Contains(t, p.text(), "AllowChanges")
		}
		require.Len(t, s.left(), 1)
	})
}

func TestChangeNeedsAPostFromTheConsole(t *testing.T) {
	onVirtualClock(t, func(t *testing.T) {
		s := newVirtualFixture(t, true, console.AllowChanges())
		s.add(series("timeout", 1)...)
		address, form := s.get("letters?consumer=billing").follow("Delete all").Request.URL.String(), url.Values{"ticket": {"ABCDEFGHIJKLMNOPQRSTUVWXYZ"}}

		require.Contains(t, s.do(http.MethodGet, address+"&"+form.Encode(), nil).text(), "Delete 1 letter?")
		require.Equal(t, "GET, HEAD, POST", s.do(http.MethodDelete, address, form).Header.Get("Allow"))
		require.Equal(t, http.StatusMethodNotAllowed, s.get("stop?id=x").StatusCode)
		require.Equal(t, http.StatusForbidden, s.do(http.MethodPost, address, form, "Sec-Fetch-Site", "cross-site").StatusCode)
		require.Equal(t, http.StatusForbidden, s.do(http.MethodPost, address, form, "Origin", "https://other.example").StatusCode)
		require.Contains(t, s.get("activity").text(), "Nothing yet")

		s.do(http.MethodPost, address, form, "Origin", s.server.URL).ended()
		require.Empty(t, s.left())
	})
}

func TestHosts(t *testing.T) {
	t.Parallel()
	open, named := newFixture(t, inMemory, false), newFixture(t, inMemory, false, console.WithHosts("Ops.Example:8443"))
	for _, c := range []struct {
		fixture       *fixture
		arrives, host string
		allowed       bool
	}{
		{open, "127.0.0.1", "localhost:8080", true},
		{open, "::1", "[::1]:8080", true},
		{open, "127.0.0.1", "other.example", false},
		{open, "127.0.0.1", "localhost.other.example", false},
		{open, "192.0.2.1", "other.example", true},
		{named, "127.0.0.1", "ops.example.", true},
		{named, "192.0.2.1", "127.0.0.1", true},
		{named, "192.0.2.1", "other.example", false},
	} {
		ctx := context.WithValue(t.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.ParseIP(c.arrives)})
		request, reply := httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil), httptest.NewRecorder()
		request.Host = c.host
		c.fixture.handler.ServeHTTP(reply, request)
		require.Equal(t, c.allowed, reply.Code == http.StatusOK, "%s at %s", c.host, c.arrives)
		require.Equal(t, !c.allowed, strings.Contains(reply.Body.String(), "WithHosts"))
	}
}

func TestBodyHasALimit(t *testing.T) {
	t.Parallel()
	s := newFixture(t, inMemory, false, console.AllowChanges())
	for _, declared := range []int64{8<<20 + 1, -1} {
		request, reply := httptest.NewRequest(http.MethodPost, "/edit?consumer=billing", strings.NewReader(strings.Repeat("a", 8<<20+1))), httptest.NewRecorder()
		request.ContentLength = declared
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		s.handler.ServeHTTP(reply, request)
		require.Equal(t, http.StatusRequestEntityTooLarge, reply.Code)
		require.Contains(t, reply.Body.String(), "The limit is 8 MiB")
	}
}

func TestBadInputIsNamed(t *testing.T) {
	onBothBackends(t, func(s *fixture) {
		s.add(series("timeout", 1)...)
		for path, want := range map[string]string{
			"nothing":                                "No such page",
			"groups?consumer=nobody":                 "No such consumer",
			"letter?consumer=billing&id=none":        "No such letter",
			"letter?consumer=billing":                "about one letter",
			"letters?consumer=billing&since=tuesday": "is not a time",
			"letters?consumer=billing&next=-x":       "no such page of letters",
			"letters?consumer=billing&snapshot=-1":   "open the list again",
			"letters?consumer=billing&error=%zz":     "damaged",
			"run?id=none":                            "No such redrive",
		} {
			p := s.get(path)
			require.Contains(s, p.text(), want, path)
			require.Equal(s, 4, p.StatusCode/100, path)
			require.Contains(s, p.Header.Get("Content-Security-Policy"), "default-src 'none'")
		}
		confirm := s.get("groups?consumer=billing").follow("Redrive")
		for field, value := range map[string]string{"rate": "NaN", "canaries": "-1", "ticket": "x"} {
			require.Equal(s, http.StatusBadRequest, confirm.press("Redrive", url.Values{field: {value}}).StatusCode, field)
		}
		require.Len(s, s.left(), 1)
	})
}

func TestPrefixMayEndInASlash(t *testing.T) {
	onVirtualClock(t, func(t *testing.T) {
		mounted := http.StripPrefix("/dead/", newVirtualFixture(t, false).handler)
		for _, path := range []string{"/dead/", "/dead/console.css", "/dead/groups?consumer=billing"} {
			reply := httptest.NewRecorder()
			mounted.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, path, nil))
			require.Equal(t, http.StatusOK, reply.Code, path)
		}
	})
}
