package cli_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/internal/testbrokers/tcpproxy"
)

func TestMoveToAnotherBroker(t *testing.T) {
	t.Parallel()
	for _, move := range []struct{ from, to, ordering string }{
		{"rabbitmq", "kafka", "strict"},
		{"kafka", "sqs", "key"},
		{"sqs", "rabbitmq", "key"},
		{"fifo", "kafka", "strict"},
	} {
		t.Run(move.from+" to "+move.to, func(t *testing.T) {
			t.Parallel()
			oldURL := everyBroker[move.from](t)
			addr := addrOf(t, oldURL)
			proxy := tcpproxy.New(t, addr)
			runScripts(t, "testdata/move", everyBroker[move.to](t), func(env *testscript.Env) {
				env.Setenv("OLD_URL", strings.Replace(oldURL, addr, proxy.Addr(), 1))
				env.Setenv("ORDERING", move.ordering)
				env.Values[scriptStateKey{}].(*scriptState).old = proxy
			})
		})
	}
}

// addrOf returns the host and port at which a broker is first dialled.
func addrOf(t *testing.T, brokerURL string) string {
	u, err := url.Parse(brokerURL)
	require.NoError(t, err)
	if endpoint := u.Query().Get("endpoint"); endpoint != "" {
		return addrOf(t, endpoint)
	}
	return u.Host
}

// controlOldBroker is: old down | up. A Kafka client that has connected once no longer goes through the proxy.
func (s *scriptState) controlOldBroker(_ *testscript.TestScript, args []string) {
	s.old.Refuse(args[0] == "down")
}
