package deadletter_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mulligan/mulligan/deadletter"
)

func patternOf(text string) string { return deadletter.Record{Error: text}.Pattern() }

func TestPatternsFoldIDsNumbersAndAddresses(t *testing.T) {
	for text, want := range map[string]string{
		"":                                   "",
		"order 17 not found":                 "order * not found",
		"order ORD-2026-0017: -3.50 is due.": "order *: * is due.",
		"no user 3f2b8c1e-9d4a-4b7e-8a21-0c5d6e7f8a9b":            "no user *",
		"bad digest deadbeefcafe":                                 "bad digest *",
		`customer "cus_9sKx2" has no card (id=42)`:                `customer "*" has no card (id=*)`,
		"read tcp 10.0.0.7:51234->10.0.3.2:5432: i/o timeout":     "read tcp *: i/o timeout",
		"dial tcp [fd00::ab:1]:443: connection refused":           "dial tcp [*]*: connection refused",
		`Get "https://pay.example/charges/abc": EOF`:              `Get "*": EOF`,
		"cannot mail ann@example.com":                             "cannot mail *",
		"expired at 2026-03-01T10:00:00+01:00, 1m30s ago":         "expired at * ago",
		"nil map at 0xc000012345\ngoroutine 7":                    "nil map at *",
		"\r\n  declined\r\nmore":                                  "declined",
		"x509: certificate has expired":                           "x509: certificate has expired",
		"order 17: unexpected status 503":                         "order *: unexpected status 503",
		"orders 1, 2,3 4 are locked":                              "orders * are locked",
		"orders " + strings.Repeat("17, ", 200) + "18 are locked": "orders * are locked",
		"订单17不存在":                                                 "订单*不存在",
	} {
		assert.Equal(t, want, patternOf(text))
	}
}

func TestPatternsKeepCausesApart(t *testing.T) {
	for _, pair := range [][2]string{
		{"dial tcp 10.0.0.7:5432: connection refused", "dial tcp 10.0.0.7:5432: i/o timeout"},
		{`missing field "price"`, `missing field "currency"`},
		{"unexpected status 503", "unexpected status 404"},
		{"https response error StatusCode: 400, RequestID: a1", "https response error StatusCode: 403, RequestID: a1"},
		{"status code: 429", "status code: 500"},
		{"HTTP 401", "HTTP 502"},
		{"query failed (SQLSTATE 40P01)", "query failed (SQLSTATE 23505)"},
		{"declined:order-17", "timeout:order-17"},
		{"注文17が見つかりません", "注文17は取り消されました"},
	} {
		assert.NotEqual(t, deadletter.Record{Error: pair[0]}.GroupID(), deadletter.Record{Error: pair[1]}.GroupID(), "%q", pair)
	}
}

// People keep group ids in scripts.
func TestAGroupIDIsTheStartOfThePatternsSHA256(t *testing.T) {
	assert.Equal(t, "3d757d8da5", deadletter.Record{Error: "order 17 not found"}.GroupID())
}
