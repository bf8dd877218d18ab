package conn

import (
	"cmp"
	"crypto/tls"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/brokers/driver"
)

// Endpoint is how to reach one cluster. It holds the password.
type Endpoint struct {
	// urls has one for each host, with the login in it.
	urls []url.URL
	// URI is what they have in common.
	URI amqp.URI
	// tls is nil for a plain connection, and where the URL's query names the files.
	tls     *tls.Config
	edits   []func(*amqp.Config)
	timeout time.Duration
	// preferred is the place in urls of the host that answered last.
	preferred atomic.Int64
}

// NewEndpoint checks the settings, and does no I/O. edits change amqp091's settings before each dial.
func NewEndpoint(settings driver.Settings, edits []func(*amqp.Config)) (*Endpoint, error) {
	urls, uri, ok := splitHosts(settings.URL)
	if !ok {
		return nil, &driver.ConfigError{Key: "url", Problem: "is not a valid AMQP URL: write amqp://USER:PASSWORD@HOST:PORT,HOST:PORT/VHOST, " +
			"percent-encode any space or @ / ? # % in those parts, and give whole numbers for heartbeat, connection_timeout and channel_max"}
	}
	e := &Endpoint{urls: urls, URI: uri, edits: edits, timeout: cmp.Or(time.Duration(max(uri.ConnectionTimeout, 0))*time.Millisecond, CallTimeout)}

	if settings.Username != "" {
		if urls[0].User != nil {
			return nil, &driver.ConfigError{Key: "username", Problem: "is set, and the URL has credentials too: keep one or the other"}
		}
		e.URI.Username, e.URI.Password = settings.Username, settings.Password
		for i := range urls {
			urls[i].User = url.UserPassword(settings.Username, settings.Password)
		}
	}

	switch files := uri.CACertFile + uri.CertFile + uri.KeyFile; {
	case settings.TLS != nil && files+uri.ServerName != "":
		return nil, &driver.ConfigError{Key: "tls", Problem: "is set, and the URL's query has TLS settings too: keep one or the other"}
	case settings.TLS != nil:
		e.tls = settings.TLS
	case uri.Scheme != "amqps" && files+uri.ServerName != "":
		return nil, &driver.ConfigError{Key: "url", Problem: "has TLS settings in its query, but amqp:// connects in the clear: write amqps://"}
	case uri.Scheme == "amqps" && files == "":
		e.tls = &tls.Config{ServerName: uri.ServerName, MinVersion: tls.VersionTLS12}
	}
	return e, nil
}

// splitHosts returns no error, since those of the parsers quote the URL.
func splitHosts(text string) (urls []url.URL, uri amqp.URI, ok bool) {
	scheme, authority, rest, ok := CutAuthority(text)
	if !ok {
		return nil, uri, false
	}
	login := authority[:strings.LastIndex(authority, "@")+1]
	hosts := strings.Split(authority[len(login):], ",")
	for _, host := range hosts {
		host = strings.TrimSpace(host)
		if host == "" && len(hosts) > 1 {
			return nil, uri, false // it would stand for localhost
		}
		single := scheme + "://" + login + host + rest
		parsed, err := url.Parse(single)
		if err != nil {
			return nil, uri, false
		}
		if uri, err = amqp.ParseURI(single); err != nil {
			return nil, uri, false
		}
		urls = append(urls, *parsed)
	}
	return urls, uri, true
}

// CutAuthority refuses a URL with a bare / ? or # in its password. That may
// parse, with part of the password for a port, which an error would then show.
func CutAuthority(text string) (scheme, authority, rest string, ok bool) {
	scheme, authority, ok = strings.Cut(text, "://")
	if end := strings.IndexAny(authority, "/?#"); end >= 0 {
		authority, rest = authority[:end], authority[end:]
	}
	return scheme, authority, rest, ok && !strings.Contains(rest, "@")
}

// Hosts lists the URL's hosts. Elsewhere a host goes by its place in this list.
func (e *Endpoint) Hosts() []string {
	hosts := make([]string, len(e.urls))
	for i := range e.urls {
		hosts[i] = e.urls[i].Host
	}
	return hosts
}

var amazonMQ = regexp.MustCompile(`(?i)\.mq\.[a-z0-9-]+\.(amazonaws\.com(\.cn)?|on\.aws)\.?$`)

// HasStreams is false for Amazon MQ, which does not refuse a stream, but warns that creating one loses data.
// It is reached only by TLS, so the URL or the TLS settings have its name.
func (e *Endpoint) HasStreams() bool {
	names := []string{e.URI.ServerName}
	for host := range e.urls {
		address, config := e.settingsFor(host, "")
		names = append(names, address.Hostname())
		if config.TLSClientConfig != nil {
			names = append(names, config.TLSClientConfig.ServerName)
		}
	}
	return !slices.ContainsFunc(names, amazonMQ.MatchString)
}
