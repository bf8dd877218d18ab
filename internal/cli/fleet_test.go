package cli_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/internal/testbrokers"
)

var proxyFlags = []string{"--proxy-user-header", "X-User", "--proxy-groups-header", "X-Groups"}

// newFolder makes the fixture's config a folder, in whose files %[1]s is a topic's prefix.
func newFolder(t *testing.T, files map[string]string) *fixture {
	s, dir := newFixture(t, "memory://", "", ""), t.TempDir()
	s.env["MULLIGAN_CONFIG"] = dir
	for name, text := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), fmt.Appendf(nil, text+"%.0[1]s", s.topic), 0o600))
	}
	return s
}

var consumerName = regexp.MustCompile(`"name":"([^"]+)"`)

func (v *server) consumersOf(groups string) (names []string) {
	status, body := v.get("/api/v1/consumers", "X-User", "ana", "X-Groups", groups)
	require.Equal(v, http.StatusOK, status, body)
	for _, match := range consumerName.FindAllStringSubmatch(body, -1) {
		names = append(names, match[1])
	}
	return names
}

func TestOneServeWatchesServicesOnEveryBrokerBesideABrokenFile(t *testing.T) {
	t.Parallel()
	files := map[string]string{
		"base.yaml":   fmt.Sprintf("archive: {url: %q}\n", testbrokers.Postgres(t)),
		"broken.yaml": "extends: base.yaml\naccess: {view: [payers]}\nconsumer: {}\n",
	}
	urls := map[string]string{}
	for _, name := range []string{"kafka", "rabbitmq", "sqs"} {
		urls[name] = everyBroker[name](t)
		files[name+".yaml"] = fmt.Sprintf("extends: base.yaml\nbrokers: {main: {url: %q, partitions: 1}}\nconsumers: {billing: {topic: %%[1]s}}\naccess: {view: [%s-team]}\n", urls[name], name)
	}
	s := newFolder(t, files)
	assert.Contains(t, s.mulligan(2, "serve", "--listen", "127.0.0.1:0"), "--proxy-groups-header")
	v := s.serve(proxyFlags...)
	for i, name := range []string{"kafka", "rabbitmq", "sqs"} {
		s.mulligan(0, "provision", name+"/billing")
		s.enqueue(urls[name], "", 0, i+1)
		v.reachesWith(`{consumer="billing",service="`+name+`"}`, "queued_letters 0", fmt.Sprint("archived_letters ", i+1))
		assert.Equal(t, []string{name + "/billing"}, v.consumersOf("staff,"+name+"-team"))
	}
	assert.Empty(t, v.consumersOf(""))
	_, page := v.get("/", "X-User", "ana", "X-Groups", "payers")
	assert.Regexp(t, `broken\.yaml:3: .*consumer`, page)
	_, metrics := v.get("/metrics")
	assert.Regexp(t, `mulligan_config_up{file=".*broken.yaml"} 0`, metrics)
}

func TestATypingErrorInTheOnlyFileWithAccessOpensNothing(t *testing.T) {
	t.Parallel()
	const service = "brokers: {main: {url: \"memory://\"}}\nconsumers: {billing: {topic: %[1]s}}\n"
	assert.Equal(t, []string{"mail/billing"}, newFolder(t, map[string]string{"mail.yaml": service}).serve(proxyFlags...).consumersOf("staff"))
	for _, shop := range []string{"access: {view: [sales}\n", "access: {veiw: [sales]}\n", "access: {view: [\"${NOT_SET}\"]}\n", "access: {view: [sales]}\n"} {
		v := newFolder(t, map[string]string{"mail.yaml": service, "shop.yaml": service + shop}).serve(proxyFlags...)
		assert.Empty(t, v.consumersOf("staff"), shop)
	}
}

func TestADryRunEndsWithTheTotalsOfAllServices(t *testing.T) {
	t.Parallel()
	service := fmt.Sprintf("brokers: {main: {url: %q}}\n", testbrokers.RabbitMQ(t))
	s := newFolder(t, map[string]string{
		"billing.yaml": service + "consumers: {billing: {topic: %[1]s}}\n",
		"audit.yaml":   service + "consumers: {audit: {topic: %[1]s}}\n",
	})
	out := s.mulligan(0, "provision", "--dry-run")
	assert.Regexp(t, `\nDry run: .*\nTotal on main: 16 queues, 1 stream, 7 exchanges, 8 bindings\.\n$`, out)
	assert.Equal(t, 1, strings.Count(out, "Total on"))
}
