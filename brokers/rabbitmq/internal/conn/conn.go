// Package conn owns the connections to a cluster: its URL, the choice of a host,
// the login, the classes of errors, and the questions that tell whether a node has
// a leader and a majority. It knows no route, and nothing of what is in a message.
package conn

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// CallTimeout bounds a call to the broker whose context has no deadline of its own.
const CallTimeout = 30 * time.Second

// closeTimeout bounds the closing handshake, which a blocked broker never answers.
const closeTimeout = time.Second

// Conn is an AMQP connection that can be aborted. amqp091's calls heed no
// context once they have begun, and closing the socket is what ends them.
type Conn struct {
	*amqp.Connection
	socket   net.Conn
	gatherer *gatherer
	// Host is the place of Addr among the endpoint's, and Avoid makes it the last to be tried.
	Host  int
	Addr  string
	Avoid func()
	// abandonedFor holds why the connection was given up, if it was.
	abandonedFor atomic.Pointer[unavailable]
	// Creating is set while exchanges and queues are being made, or if that has failed.
	Creating atomic.Bool
	// alarm holds the broker's reason while it refuses to read from us.
	alarm atomic.Pointer[string]
	// failOnAlarm is set on a connection that must fail rather than wait out an alarm.
	failOnAlarm atomic.Bool
	// reading is locked to stop taking bytes from the socket.
	reading sync.Mutex
	ended   chan struct{}
}

func (c *Conn) watch(blocked <-chan amqp.Blocking, closed <-chan *amqp.Error) {
	defer close(c.ended)
	// amqp091 cannot finish closing while a write is stuck in the socket.
	defer c.Abort()
	for {
		select {
		case <-closed: //nolint:errcheck // each channel is told the cause, and reports it
			return
		case blocking, ok := <-blocked:
			switch {
			case !ok:
				return
			case blocking.Active:
				c.alarm.Store(&blocking.Reason)
				if c.failOnAlarm.Load() {
					return
				}
			default:
				c.alarm.Store(nil)
			}
		}
	}
}

// pausable is a socket that is not read while paused is locked.
type pausable struct {
	net.Conn
	paused *sync.Mutex
}

func (s pausable) Read(p []byte) (int, error) {
	s.paused.Lock()
	s.paused.Unlock() //nolint:staticcheck // it only waits
	return s.Conn.Read(p)
}

// PauseReading takes no bytes from the socket while fn runs.
func (c *Conn) PauseReading(fn func()) {
	c.reading.Lock()
	defer c.reading.Unlock()
	fn()
}

// Abort closes the socket, which ends every call on the connection.
func (c *Conn) Abort() { _ = c.socket.Close() }

// Close ends the connection, in good order if the broker answers.
func (c *Conn) Close() {
	defer time.AfterFunc(closeTimeout, c.Abort).Stop()
	_ = c.Connection.Close() // the connection ends either way
	c.Abort()
	<-c.ended
}

// Done is closed once the connection has ended.
func (c *Conn) Done() <-chan struct{} { return c.ended }

// Within runs fn, and aborts the connection if ctx ends first. It is for a
// connection that has one user.
func (c *Conn) Within(ctx context.Context, fn func() error) error {
	disarm := context.AfterFunc(ctx, c.Abort)
	err := fn()
	inTime := disarm()
	if !inTime {
		return NoAnswer(ctx)
	}
	return NamePermission(c.Explain(err))
}

// OnChannel runs fn on a channel of its own, since a refusal closes the channel.
func (c *Conn) OnChannel(fn func(*amqp.Channel) error) error {
	channel, err := c.Channel()
	if err != nil {
		return err
	}
	defer channel.Close()
	return fn(channel)
}

// FailOnAlarm has the connection end at an alarm, where it would otherwise wait it out.
func (c *Conn) FailOnAlarm() { c.failOnAlarm.Store(true) }

// Blocked returns an error while the broker's alarm holds up this connection.
func (c *Conn) Blocked() error {
	if reason := c.alarm.Load(); reason != nil {
		return fmt.Errorf("the broker has blocked publishers (%s): clear its memory or disk alarm", *reason)
	}
	return nil
}

// TestPublish publishes in a transaction that it rolls back: the broker checks the
// permission at once, and delivers nothing.
func (c *Conn) TestPublish(exchange string) error {
	return c.OnChannel(func(channel *amqp.Channel) error {
		if err := channel.Tx(); err != nil {
			return err
		}
		return refusalOf(channel, func() error { return channel.Publish(exchange, "", false, false, amqp.Publishing{}) }, channel.TxRollback)
	})
}

// refusalOf is for a request that has no answer. The broker refuses one by closing the
// channel, which it has done by the time that it would answer next.
func refusalOf(channel *amqp.Channel, request, next func() error) error {
	closes := channel.NotifyClose(make(chan *amqp.Error, 1))
	if request() == nil && next() == nil {
		return nil
	}
	_ = channel.Close() // so that closes is sure to yield
	return ClosedBy(<-closes)
}

func (c *Conn) version() string {
	version, _ := c.Properties["version"].(string)
	return version
}

// MajorVersion is 0 for a server that does not tell.
func (c *Conn) MajorVersion() int {
	major, _, _ := strings.Cut(c.version(), ".")
	number, _ := strconv.Atoi(major)
	return number
}
