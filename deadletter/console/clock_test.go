package console_test

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"
)

// onVirtualClock runs test in a synctest bubble, a day after [noon]. Time stands still there
// while anything computes, so a busy machine cannot run a page into one of its time limits.
func onVirtualClock(t *testing.T, test func(*testing.T)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(noon.AddDate(0, 0, 1)))
		test(t)
	})
}

// newPipeServer returns a server that only its own Client can reach.
// A wait on a socket would keep the virtual clock from advancing.
func newPipeServer(handler http.Handler) *httptest.Server {
	pipes := &pipeListener{conns: make(chan net.Conn)}
	pipes.open, pipes.shut = context.WithCancel(context.Background())
	server := &httptest.Server{Listener: pipes, Config: &http.Server{Handler: handler, ReadHeaderTimeout: patience}}
	server.Start()
	server.Client().Transport = &http.Transport{DialContext: pipes.dial}
	return server
}

type pipeListener struct {
	conns chan net.Conn
	open  context.Context
	shut  context.CancelFunc
}

func (l *pipeListener) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.conns <- server:
		return client, nil
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.shut()
	return nil
}

func (*pipeListener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }
