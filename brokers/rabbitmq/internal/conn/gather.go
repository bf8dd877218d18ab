package conn

import (
	"net"
	"sync"
)

// gatherLimit is the most bytes that wait to be written together.
const gatherLimit = 64 << 10

// gatherer is a socket that can make one write of many. amqp091 makes one for each
// message, which costs both it and the broker a system call.
type gatherer struct {
	net.Conn

	mu sync.Mutex
	// gathering counts the calls of Gather that are running.
	gathering int
	waiting   []byte
}

// Gather holds back what is written until publish returns, so that must wait for no answer.
// If the write then fails the connection ends, and with it the wait for any confirm.
func (c *Conn) Gather(publish func()) {
	g := c.gatherer
	g.mu.Lock()
	g.gathering++
	g.mu.Unlock()

	publish()

	g.mu.Lock()
	defer g.mu.Unlock()
	g.gathering--
	if err := g.flush(); err != nil {
		c.Abort()
	}
}

func (g *gatherer) Write(p []byte) (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.waiting)+len(p) > gatherLimit {
		if err := g.flush(); err != nil {
			return 0, err
		}
	}
	if g.gathering == 0 || len(p) > gatherLimit {
		return g.Conn.Write(p)
	}
	g.waiting = append(g.waiting, p...)
	return len(p), nil
}

func (g *gatherer) flush() (err error) {
	if len(g.waiting) > 0 {
		_, err = g.Conn.Write(g.waiting)
		g.waiting = g.waiting[:0]
	}
	return err
}
