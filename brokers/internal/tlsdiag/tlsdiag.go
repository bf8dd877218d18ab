// Package tlsdiag follows a TLS handshake, so that a failure to connect can be
// given its cause and its cure. It knows no broker's protocol.
package tlsdiag

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
)

// Handshake is what was seen of one connection's TLS handshake. The zero value is of one without TLS.
type Handshake struct {
	spoke, askedForCertificate, hasCertificate atomic.Bool
}

// Watch returns a copy of config that reports to h.
func (h *Handshake) Watch(config *tls.Config) *tls.Config {
	watched := config.Clone()
	watched.VerifyConnection = func(state tls.ConnectionState) error {
		h.spoke.Store(true)
		if config.VerifyConnection == nil {
			return nil
		}
		return config.VerifyConnection(state)
	}
	watched.GetClientCertificate = func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
		certificate, err := clientCertificate(config, request)
		if err != nil {
			return nil, fmt.Errorf("load the client certificate: %w", err)
		}
		h.askedForCertificate.Store(true)
		h.hasCertificate.Store(len(certificate.Certificate) > 0 || len(config.Certificates) > 0)
		return certificate, nil
	}
	return watched
}

// clientCertificate chooses as crypto/tls does, so that watching changes no handshake.
func clientCertificate(config *tls.Config, request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
	if config.GetClientCertificate != nil {
		return config.GetClientCertificate(request)
	}
	for i := range config.Certificates {
		if request.SupportsCertificate(&config.Certificates[i]) == nil {
			return &config.Certificates[i], nil
		}
	}
	return new(tls.Certificate), nil
}

// Spoke reports whether the server answered in TLS, with a certificate that is trusted.
func (h *Handshake) Spoke() bool { return h.spoke.Load() }

// CertificateProblem returns the cause and the cure if a certificate is to blame for err.
// cutShort says that the server hung up before a word of its own protocol: under TLS 1.3 its
// verdict on a client's certificate comes after the handshake, and may be lost with the socket.
func (h *Handshake) CertificateProblem(err error, cutShort bool) (problem, cure string, found bool) {
	network, _ := errors.AsType[*net.OpError](err)
	alerted := network != nil && network.Op == "remote error" // crypto/tls has no type for a peer's alert
	refused := h.askedForCertificate.Load() && (alerted || cutShort)

	switch {
	case errors.As(err, new(x509.HostnameError)):
		return "the broker's certificate is for another name", "use that name in url, or set tls.server_name", true
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return "the broker's certificate is not trusted", "set tls.ca_file to the authority that signed it", true
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return "the broker's certificate is not valid", "check its dates and uses, and this machine's clock", true
	case refused && h.hasCertificate.Load():
		return "the broker refuses the client certificate", "check that tls.cert_file is current, and from an authority that the broker trusts", true
	case refused, strings.Contains(err.Error(), "tls: certificate required"):
		return "the broker requires a client certificate", "set tls.cert_file and tls.key_file", true
	}
	return "", "", false
}
