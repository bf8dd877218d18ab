package rabbitmq_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"net/url"
	"slices"
	"sync"

	"github.com/stretchr/testify/require"
)

// The class and method numbers with which these frames begin.
var (
	basicConsumeOK = []byte{0, 60, 0, 21}
	basicCancel    = []byte{0, 60, 0, 30}
	channelClose   = []byte{0, 20, 0, 40}
)

// cancelAtTimeouts puts a proxy in the site's way that answers a consumer_timeout
// as RabbitMQ 4.3 does: it cancels the consumer, and leaves the channel open.
func (s *site) cancelAtTimeouts() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(s, err)
	address, err := url.Parse(s.broker.URL)
	require.NoError(s, err)
	target := address.Host
	address.Host = listener.Addr().String()
	s.broker.URL = address.String()

	var links sync.WaitGroup
	s.Cleanup(func() {
		_ = listener.Close()
		links.Wait()
	})
	links.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			links.Go(func() {
				defer client.Close()
				broker, err := net.Dial("tcp", target)
				if err != nil {
					return
				}
				links.Go(func() {
					defer broker.Close()
					_, _ = io.Copy(broker, client)
				})
				rewriteTimeouts(client, broker)
			})
		}
	})
}

func rewriteTimeouts(client io.Writer, broker io.Reader) {
	const methodFrame, frameEnd, noWait = 1, 0xce, 1
	var tag []byte
	for {
		head := make([]byte, 7) // the type, the channel and the size
		if _, err := io.ReadFull(broker, head); err != nil {
			return
		}
		body := make([]byte, binary.BigEndian.Uint32(head[3:])+1)
		if _, err := io.ReadFull(broker, body); err != nil {
			return
		}
		switch {
		case head[0] != methodFrame:
		case bytes.HasPrefix(body, basicConsumeOK):
			tag = body[len(basicConsumeOK) : len(body)-1]
		case bytes.HasPrefix(body, channelClose) && bytes.Contains(body, []byte("timed out")):
			body = slices.Concat(basicCancel, tag, []byte{noWait, frameEnd})
			binary.BigEndian.PutUint32(head[3:], uint32(len(body)-1))
		}
		if _, err := client.Write(slices.Concat(head, body)); err != nil {
			return
		}
	}
}
