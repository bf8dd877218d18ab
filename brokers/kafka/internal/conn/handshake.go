package conn

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"syscall"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/internal/tlsdiag"
)

// handshake follows one connection's start, so as to say why it failed. Kafka
// answers most mistakes by hanging up, and only how far it got tells them apart.
type handshake struct {
	cfg *sarama.Config
	// proven says that these settings have worked, so a hang-up is no sign of a mistake in them.
	proven bool

	tls tlsdiag.Handshake
	// spokeKafka is set once the node has answered in Kafka's protocol.
	spokeKafka bool
}

// connect opens node and sends its first request.
func connect(node *sarama.Broker, cfg *sarama.Config, proven bool, send func(*sarama.Broker) error) error {
	h := &handshake{cfg: cfg, proven: proven}
	if cfg.Net.TLS.Enable {
		cfg.Net.TLS.Config = h.tls.Watch(cmp.Or(cfg.Net.TLS.Config, &tls.Config{MinVersion: tls.VersionTLS12}))
	}
	if err := node.Open(cfg); err != nil {
		return err
	}
	_, err := node.Connected()
	if err == nil {
		h.spokeKafka = true
		err = send(node)
	}
	if err == nil {
		return nil
	}
	if cause := h.diagnose(err); cause != "" {
		return fmt.Errorf("%s: %w", cause, err)
	}
	if has[sarama.KError](err) || has[sarama.PacketEncodingError](err) || errors.Is(err, errNoToken) {
		return err
	}
	return unreachableError{err}
}

// diagnose returns the cause and the cure, or nothing where err is all that is known.
func (h *handshake) diagnose(err error) string {
	sasl := h.cfg.Net.SASL
	hungUp := !h.proven && IsAny(err, io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET, syscall.EPIPE)
	iamCause := iamRefusal(h.cfg, err)
	problem, cure, ofCertificate := h.tls.CertificateProblem(err, hungUp && !h.spokeKafka)

	switch {
	case errors.Is(err, errNoToken):
		return ""
	case iamCause != "":
		return iamCause
	case errors.Is(err, sarama.ErrSASLAuthenticationFailed) && sasl.Mechanism == sarama.SASLTypeOAuth:
		return "the broker refuses the token (check its issuer, audience and expiry)"
	case errors.Is(err, sarama.ErrSASLAuthenticationFailed):
		return fmt.Sprintf("wrong username or password for SASL %s (check both, and sasl)", sasl.Mechanism)
	case errors.Is(err, sarama.ErrUnsupportedSASLMechanism):
		return fmt.Sprintf("this listener does not offer SASL %s (set sasl to a mechanism that it does)", sasl.Mechanism)
	case errors.Is(err, sarama.ErrIllegalSASLState):
		return "this listener takes no login (use the port of a SASL listener, or remove the login)"
	case ofCertificate:
		return fmt.Sprintf("%s (%s)", problem, cure)
	case has[tls.RecordHeaderError](err), hungUp && h.cfg.Net.TLS.Enable && !h.tls.Spoke():
		if isIAM(h.cfg) {
			return "this port does not seem to speak TLS, which aws-msk-iam needs (use port 9098, or 9198 for public access)"
		}
		return "this port does not seem to speak TLS (use the port of a TLS listener, or remove tls)"
	case hungUp && !h.spokeKafka && !h.cfg.Net.TLS.Enable:
		return "this port seems to require TLS (add tls to the broker's settings)"
	case hungUp && h.spokeKafka && !sasl.Enable:
		return "this listener seems to require a login (set username, password and sasl)"
	default:
		return ""
	}
}
