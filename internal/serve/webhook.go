package serve

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/operate"
)

const (
	webhookTimeout = 10 * time.Second
	// maxQuoted is how many characters of an error go into an alert.
	maxQuoted = 200
)

// webhook posts Slack's incoming-webhook JSON. Its URL is a secret, and is in no error.
type webhook struct {
	url    string
	client *http.Client
}

// newWebhook returns nil for no URL.
func newWebhook(location string) (hook *webhook, _ error) {
	location = strings.TrimSpace(location)
	if location == "" {
		return hook, nil
	}
	if u, err := url.Parse(location); err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
		return nil, &brokers.ConfigError{Key: "alerts.webhook", Problem: "it is not a URL that starts with https:// or http://"}
	}
	return &webhook{url: location, client: &http.Client{
		Timeout: webhookTimeout,
		// A redirect would drop the message, and a login page would pass for success.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

func (w *webhook) send(ctx context.Context, text string) error {
	err := w.post(ctx, text)
	if quoting, ok := errors.AsType[*url.Error](err); ok {
		return quoting.Err
	}
	return err
}

func (w *webhook) post(ctx context.Context, text string) error {
	body, err := json.Marshal(struct {
		Text        string `json:"text"`
		UnfurlLinks bool   `json:"unfurl_links"`
		UnfurlMedia bool   `json:"unfurl_media"`
	}{Text: text})
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := w.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if code := response.StatusCode; code/100 != 2 {
		// The body may repeat the URL.
		return fmt.Errorf("it answered %d %s: check alerts.webhook", code, http.StatusText(code))
	}
	return nil
}

func alertText(consumer string, depth operate.Depth, queue expiryStatus, lasted time.Duration, causes []deadletter.Group) string {
	count := fmt.Sprint(depth.AtLeast())
	if depth.AtLeast() == 0 {
		count = "unknown"
	} else if depth.Total() == nil {
		count = "at least " + count
	}
	text := fmt.Sprintf("Mulligan: %s has had dead letters for %v. Unresolved: %s.", quote(consumer), lasted.Round(time.Second), count)
	if queue.expiring {
		when := "at any time"
		if queue.expiresAt.After(time.Now()) {
			when = "from " + queue.expiresAt.UTC().Format(time.RFC3339)
		}
		text += fmt.Sprintf(" Those on the broker may expire %s: redrive or export them.", when)
	}
	for _, group := range causes {
		text += fmt.Sprintf("\n• %d × %s (group %s)", group.Count, quote(group.Pattern), group.ID)
	}
	return text
}

func clearedText(consumer string) string {
	return fmt.Sprintf("Mulligan: cleared. %s has no dead letters now.", quote(consumer))
}

func maybeExpiredText(consumer string) string {
	return fmt.Sprintf("Mulligan: the dead letters of %s are gone, and some may have expired. "+
		"Unless someone redrove or purged them, the broker deleted them for their age.", quote(consumer))
}

// Slack reads mentions and links between angle brackets even in a code span.
var slackEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "`", "'")

// quote makes text one code span, which nothing in it can end.
func quote(text string) string {
	text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
	if runes := []rune(text); len(runes) > maxQuoted {
		text = string(runes[:maxQuoted]) + "…"
	} else if text == "" {
		return "(no error recorded)"
	}
	return "`" + slackEscaper.Replace(text) + "`"
}
