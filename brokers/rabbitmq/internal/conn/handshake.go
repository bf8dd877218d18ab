package conn

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/brokers/internal/tlsdiag"
)

// tlsAlert is the first byte of a TLS server's answer to anything but TLS.
const tlsAlert = 21

// connectError is a failure to connect that waiting will not cure.
type connectError struct {
	problem, cure string
	cause         error
}

func (e *connectError) Error() string { return fmt.Sprintf("%s (%v): %s", e.problem, e.cause, e.cure) }

func (e *connectError) Unwrap() error { return e.cause }

// IsRefusal reports a failure to connect that waiting will not cure.
func IsRefusal(err error) bool { return errors.As(err, new(*connectError)) }

// handshake is a socket that notes what tells one failure to connect from
// another, since amqp091 reports most of them as a bad frame or a closed connection.
type handshake struct {
	net.Conn
	firstByte atomic.Pointer[byte]
	tls       tlsdiag.Handshake
}

func (h *handshake) Read(p []byte) (int, error) {
	n, err := h.Conn.Read(p)
	if n > 0 && h.firstByte.Load() == nil {
		h.firstByte.Store(new(p[0]))
	}
	return n, err
}

// explain names the cause of err. greeted is whether the broker got as far as speaking AMQP.
func (h *handshake) explain(err error, secure, greeted bool) error {
	first := h.firstByte.Load()
	because := func(problem, cure string) error { return &connectError{problem, cure, err} }
	if problem, cure, found := h.tls.CertificateProblem(err, !greeted); found {
		return because(problem, cure)
	}
	switch {
	case errors.As(err, new(tls.RecordHeaderError)):
		return because("the port does not speak TLS", "use the broker's TLS port, as a rule 5671")
	case !secure && first != nil && *first == tlsAlert:
		return because("the port expects TLS", "write amqps:// or add tls settings")
	case errors.Is(err, amqp.ErrSASL):
		return because("the broker does not offer this way to log in", "match the URL's auth_mechanism to the broker's auth_mechanisms")
	case errors.Is(err, amqp.ErrCredentials):
		return because("the broker refused the login", "check the username and password, and that the user may connect from this host")
	case RefusedWith(err, amqp.NotAllowed) && strings.Contains(err.Error(), "not found"):
		return because("the virtual host does not exist", "check the URL's path, or create it with rabbitmqctl add_vhost")
	case IsDenied(err):
		return because("missing permission for the virtual host", GrantCure)
	}
	return err
}
