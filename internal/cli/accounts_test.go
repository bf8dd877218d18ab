package cli_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/internal/testbrokers/awsfront"
)

// twoAccounts is a fixture on AWS whose config can be replaced.
type twoAccounts struct {
	*fixture
	front   *awsfront.Front
	url     string
	payload string
}

func newTwoAccounts(t *testing.T) *twoAccounts {
	t.Parallel()
	e := &twoAccounts{front: awsfront.New(t), payload: filepath.Join(t.TempDir(), "payload")}
	e.url = "sqs://us-east-1?endpoint=" + e.front.URL
	e.fixture = newFixture(t, e.url, "", "")
	require.NoError(t, os.WriteFile(e.payload, []byte("order\n"), 0o600))
	return e
}

func (e *twoAccounts) configure(broker, rest string) {
	require.NoError(e, os.WriteFile(e.env["MULLIGAN_CONFIG"], fmt.Appendf(nil, "brokers:\n  main: {url: %q, provision: true, %s}\n%s\n", e.url, broker, rest), 0o600))
}

func TestCommandsReachAnotherAccountByARNAndURL(t *testing.T) {
	e := newTwoAccounts(t)
	arn, url := "arn:aws:sqs:us-east-1:111122223333:"+e.topic, "https://sqs.us-east-1.amazonaws.com/111122223333/"+e.topic
	const dlq = "-billing-dlq"
	archive := fmt.Sprintf("\narchive: {url: %q}", sqliteURL(t))
	e.configure("", fmt.Sprintf("consumers: {billing: {topic: %q, dead_letter_queue: %q}}", url, arn+dlq))
	assert.Contains(t, e.mulligan(1, "provision"), "is never created")
	assert.Contains(t, e.mulligan(1, "publish", arn, e.payload), "is never created")
	assert.Zero(t, e.front.Calls()["CreateQueue"])

	e.configure("role_arn: 'arn:aws:iam::111122223333:role/orders'", "consumers: {billing: {topic: "+e.topic+"}}")
	e.mulligan(0, "provision")

	e.configure("", fmt.Sprintf("consumers: {billing: {topic: %q, dead_letter_queue: %q}}", url, arn+dlq)+archive)
	assert.Contains(t, e.mulligan(0, "provision"), "Created 2 and kept 2")
	assert.NotContains(t, e.mulligan(0, "publish", arn, e.payload), "no consumer")
	assert.Contains(t, e.mulligan(1, "publish", e.topic, e.payload), "publish to that ARN")
	assert.Contains(t, e.mulligan(1, "purge", "--queue", url, "--all", "--yes"), "holds messages that consumer billing works with")

	letters := filepath.Join(t.TempDir(), "letters")
	require.NoError(t, os.WriteFile(letters, []byte(`{"v":1,"id":"000000000000000000000001","reason":"exhausted","error":"declined","payload":"1"}`+"\n"), 0o600))
	e.mulligan(0, "import", "--url", e.url, "--queue", url+dlq, letters)
	assert.Contains(t, e.mulligan(0, "list", "billing"), "declined")
	assert.Contains(t, e.mulligan(0, "redrive", "--url", e.url, "--queue", arn+dlq, "--to", url, "--all", "--yes"), "Redrove 1")
	assert.Contains(t, e.mulligan(0, "stats", "--json"), `"backlog":2`)
}

func TestProvisionFailsIfItCannotSetTheRedrivePolicy(t *testing.T) {
	e := newTwoAccounts(t)
	e.configure("", "")
	e.mulligan(0, "publish", e.topic, e.payload)
	e.configure("", "consumers: {billing: {topic: "+e.topic+"}}")
	e.front.SetHook(func(_ context.Context, call awsfront.Call) (fault awsfront.Fault) {
		if call.Action == "SetQueueAttributes" {
			fault.Err = awsfront.AccessDenied
		}
		return fault
	})
	assert.Contains(t, e.mulligan(1, "provision"), "its queue has no redrive policy: allow")
	e.front.SetHook(nil)
	assert.Regexp(t, `create +redrive policy`, e.mulligan(0, "provision"))
}
