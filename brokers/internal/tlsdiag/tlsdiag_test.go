package tlsdiag_test

import (
	"crypto/tls"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers/internal/tlsdiag"
)

// A listener that only requests a certificate lets in a client with none, and not one with a stranger's.
func TestACertificateThatTheServerCannotTakeIsNotShownButIsNamedAsTheCause(t *testing.T) {
	var seen tlsdiag.Handshake
	watched := seen.Watch(&tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{{1}}}}})

	shown, err := watched.GetClientCertificate(&tls.CertificateRequestInfo{Version: tls.VersionTLS13})
	require.NoError(t, err)
	assert.Empty(t, shown.Certificate)

	problem, _, _ := seen.CertificateProblem(io.EOF, true)
	assert.Equal(t, "the broker refuses the client certificate", problem)
}
