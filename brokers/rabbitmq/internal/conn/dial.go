package conn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// These names of connections get heartbeats of their own.
const (
	ForLock  = "lock"
	ForScan  = "scan"
	ForNotes = "control notes"
)

// heartbeat has a frozen node noticed in 7.5 s, which is about when its queues have
// new leaders. It is the shortest that RabbitMQ recommends.
const heartbeat = 5 * time.Second

// lockHeartbeat is in seconds. The broker drops a connection that misses two or three.
const lockHeartbeat = "8"

const (
	// headStart is how long a host is tried alone, before the next joins in.
	headStart = time.Second
	// refusalGrace is how long the other hosts have once one has refused us.
	refusalGrace = 5 * time.Second
)

// Dial connects to whichever host is first to let us in, under a name that
// shows in the broker's console.
//
// The hosts are tried side by side, since no timeout for one host would do: a frozen
// one must be left within a health check's time, and a live one may take seconds.
func (e *Endpoint) Dial(ctx context.Context, name string) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, e.timeout)
	defer cancel()
	type outcome struct {
		host int
		c    *Conn
		err  error
	}
	var (
		outcomes       = make(chan outcome)
		first          = int(e.preferred.Load())
		started, ended int
		winner         *Conn
		failures       = make([]error, len(e.urls))
		refused        bool
		next, grace    <-chan time.Time
	)
	startNext := func() {
		next = nil
		if started < len(e.urls) && winner == nil && (started == 0 || ctx.Err() == nil) {
			host := (first + started) % len(e.urls)
			started++
			next = time.After(headStart)
			go func() {
				c, err := e.DialHost(ctx, host, name)
				outcomes <- outcome{host, c, err}
			}()
		} else if refused && grace == nil {
			grace = time.After(refusalGrace)
		}
	}
	startNext()
	for ended < started {
		select {
		case <-next:
			startNext()
		case <-grace:
			cancel()
		case o := <-outcomes:
			ended++
			switch {
			case o.err != nil:
				failures[o.host] = o.err
				refused = refused || IsRefusal(o.err)
				startNext()
			case winner == nil:
				winner = o.c
				e.Prefer(o.host)
				cancel()
			default:
				o.c.Close()
			}
		}
	}
	if winner == nil {
		// A caller with less time than headStart would otherwise never get past a silent host.
		e.avoid(first)
		return nil, errors.Join(failures...)
	}
	return winner, nil
}

// DialHost connects to one host, and to no other.
func (e *Endpoint) DialHost(ctx context.Context, host int, name string) (*Conn, error) {
	url, config := e.settingsFor(host, name)
	if name == ForLock {
		// The heartbeat is what frees the lock of a frozen process.
		query := url.Query()
		query.Set("heartbeat", lockHeartbeat)
		url.RawQuery = query.Encode()
	}
	c := &Conn{Host: host, Addr: url.Host, Avoid: func() { e.avoid(host) }, ended: make(chan struct{})}
	seen := new(handshake)
	if config.TLSClientConfig != nil {
		config.TLSClientConfig = seen.tls.Watch(config.TLSClientConfig)
	}
	open := config.Dial
	if open == nil {
		open = func(network, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, address)
		}
	}
	disarm := func() bool { return true }
	config.Dial = func(network, address string) (_ net.Conn, err error) {
		if c.socket, err = open(network, address); err != nil {
			return nil, err
		}
		disarm = context.AfterFunc(ctx, c.Abort)
		c.gatherer = &gatherer{Conn: c.socket}
		seen.Conn = pausable{c.gatherer, &c.reading}
		return seen, nil
	}

	var err error
	c.Connection, err = amqp.DialConfig(url.String(), config)
	inTime := disarm()
	if !inTime {
		err = NoAnswer(ctx)
	} else if err != nil {
		err = seen.explain(err, url.Scheme == "amqps", c.Connection != nil && c.Properties != nil)
	}
	switch {
	case err != nil && len(e.urls) > 1:
		return nil, fmt.Errorf("connect to %s: %w", url.Host, err)
	case err != nil:
		return nil, fmt.Errorf("connect: %w", err)
	}
	go c.watch(c.NotifyBlocked(make(chan amqp.Blocking, 1)), c.NotifyClose(make(chan *amqp.Error, 1)))
	return c, nil
}

// settingsFor returns what amqp091 needs for one host. It changes what it is
// given, so nothing is shared between two calls.
func (e *Endpoint) settingsFor(host int, name string) (url.URL, amqp.Config) {
	config := amqp.Config{
		Properties: amqp.NewConnectionProperties(),
		// Whatever header frame the broker takes from a producer must be readable here.
		FrameSize:       amqp.FrameSizeUnlimited,
		TLSClientConfig: e.tls.Clone(),
	}
	if name != ForScan && name != ForNotes { // a scan stops reading while it writes copies
		config.Heartbeat = heartbeat
	}
	config.Properties.SetClientConnectionName("mulligan " + name)
	for _, edit := range e.edits {
		edit(&config)
	}
	config.Recovery = nil
	config.TLSClientConfig = cmp.Or(config.TLSClientConfig, e.tls).Clone()
	address := e.urls[host]
	if config.TLSClientConfig != nil {
		address.Scheme = "amqps"
	}
	return address, config
}

// Prefer has the next connection start with host.
func (e *Endpoint) Prefer(host int) { e.preferred.Store(int64(host)) }

// avoid has the next connection start with the host after this one.
func (e *Endpoint) avoid(host int) {
	e.preferred.CompareAndSwap(int64(host), int64((host+1)%len(e.urls)))
}

// SilenceTimeout is how long a host has to let us in, or to turn us away.
const SilenceTimeout = 3 * time.Second

// TryHosts connects to each host of the URL. It returns the results in their order,
// and the hosts that gave no answer at all.
func (e *Endpoint) TryHosts(ctx context.Context) (errs []error, silent []string) {
	return e.tryEach(ctx, func(ctx context.Context, host int) error {
		c, err := e.DialHost(ctx, host, "node check")
		if err == nil {
			c.Close()
		}
		return err
	})
}

func (e *Endpoint) tryEach(ctx context.Context, try func(ctx context.Context, host int) error) (errs []error, silent []string) {
	ctx, cancel := context.WithTimeout(ctx, SilenceTimeout)
	defer cancel()
	errs, silent = make([]error, len(e.urls)), make([]string, len(e.urls))
	var dials sync.WaitGroup
	for host := range e.urls {
		dials.Go(func() {
			errs[host] = try(ctx, host)
			if deadline, _ := ctx.Deadline(); errs[host] != nil && !time.Now().Before(deadline) {
				silent[host] = e.urls[host].Host
			}
		})
	}
	dials.Wait()
	return errs, slices.DeleteFunc(silent, func(host string) bool { return host == "" })
}

// SilentHosts lists the nodes that are frozen or cut off. Until the cluster drops
// such a node, retries that are due can be stuck on their way to it, and AMQP shows
// nothing wrong. A node that refuses connections has been dropped at once.
func (e *Endpoint) SilentHosts(ctx context.Context) []string {
	if len(e.urls) == 1 {
		return nil
	}
	_, silent := e.TryHosts(ctx)
	return silent
}
