// Package brokerurl reads a broker's URL, and quotes it without its secrets. It
// never parses one: a URL with a badly escaped password must not show that either.
package brokerurl

import (
	"regexp"
	"strings"
)

var scheme = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]*)://`)

// Scheme returns that of url in lower case, or "" if it has none.
func Scheme(url string) string {
	if match := scheme.FindStringSubmatch(strings.TrimSpace(url)); match != nil {
		return strings.ToLower(match[1])
	}
	return ""
}

// Redact returns url without its credentials and its query, for errors and logs.
func Redact(url string) string {
	_, rest, _ := strings.Cut(url, "://")
	if at := strings.LastIndex(rest, "@"); at >= 0 && strings.Contains(rest[:at], "?") {
		return Scheme(url) + "://…" // either side of the @ may be the secret
	}
	rest = rest[strings.LastIndex(rest, "@")+1:]
	rest, _, _ = strings.Cut(rest, "?")
	return Scheme(url) + "://" + settings.ReplaceAllString(rest, "…")
}

// settings matches the NAME=VALUE that follows an address in other kinds of connection string.
var settings = regexp.MustCompile(`(?s)[\s;&][^\s;&]*\s*=.*`)

// RedactQueue is for quoting a name that may be a queue's URL, or may rightly have an @.
func RedactQueue(name string) string {
	if Scheme(name) == "" {
		return name
	}
	return Redact(name)
}

// RedactName is for quoting a name in a config, which a typing error can make a whole URL.
func RedactName(text string) string {
	if at := strings.LastIndex(text, "@"); at >= 0 {
		return "…" + text[at:]
	}
	return text
}

var plainParameter = regexp.MustCompile(`^(fifo|retry|sslmode|heartbeat|connection_timeout|channel_max|partitioner)=[\w.-]*$`)

// Hide is like [Redact], and shows that a part is left out. It keeps the parameters that cannot be secret.
func Hide(url string) string {
	url = strings.TrimSpace(url)
	if Scheme(url) == "" {
		return "…"
	}
	shown := Redact(url)
	if strings.HasSuffix(shown, "://…") {
		return shown
	}
	at := strings.LastIndex(url, "@")
	if at >= 0 {
		shown = strings.Replace(shown, "://", "://…@", 1)
	}
	_, query, found := strings.Cut(url[at+1:], "?")
	if !found {
		return shown
	}
	parameters := strings.Split(query, "&")
	for i, parameter := range parameters {
		if !plainParameter.MatchString(parameter) {
			parameters[i] = "…"
		}
	}
	return shown + "?" + strings.Join(parameters, "&")
}
