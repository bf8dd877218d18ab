package rabbitmq_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"
)

// The versions that a mock can stand for.
const (
	version42 = "4.2.5"
	// version430 demands the configure permission for a passive declare, and version43 any one.
	version430, version43 = "4.3.0", "4.3.5"
)

// A method is a class's number and a method's, as a frame begins with them.
type method uint32

const (
	connectionStart method = 10<<16 | 10
	channelOpen     method = 20<<16 | 10
	channelOpenOK   method = 20<<16 | 11
	channelClose    method = 20<<16 | 40
	channelCloseOK  method = 20<<16 | 41
	exchangeDeclare method = 40<<16 | 10
	queueDeclare    method = 50<<16 | 10
	basicQos        method = 60<<16 | 10
	basicCancel     method = 60<<16 | 30
	basicDeliver    method = 60<<16 | 60
	basicGet        method = 60<<16 | 70
	basicGetEmpty   method = 60<<16 | 72
	basicAck        method = 60<<16 | 80
	basicNack       method = 60<<16 | 120
	txSelect        method = 90<<16 | 10
	txSelectOK      method = 90<<16 | 11
)

const methodFrame, headerFrame, frameEnd = 1, 2, 0xce

type frame struct {
	kind    byte
	channel uint16
	body    []byte
}

func call(channel uint16, m method, args ...[]byte) frame {
	return frame{methodFrame, channel, append(binary.BigEndian.AppendUint32(nil, uint32(m)), slices.Concat(args...)...)}
}

func shortString(text string) []byte { return append([]byte{byte(len(text))}, text...) }

// cutShortString returns the string with which data begins, and what follows it.
func cutShortString(data []byte) (string, []byte) {
	end := 1 + int(data[0])
	return string(data[1:end]), data[end:]
}

func closing(channel, code uint16, text string) frame {
	return call(channel, channelClose, binary.BigEndian.AppendUint16(nil, code), shortString(text), make([]byte, 4))
}

func readFrame(from io.Reader) (frame, error) {
	head := make([]byte, 7)
	if _, err := io.ReadFull(from, head); err != nil {
		return frame{}, err
	}
	body := make([]byte, binary.BigEndian.Uint32(head[3:])+1)
	_, err := io.ReadFull(from, body)
	return frame{head[0], binary.BigEndian.Uint16(head[1:]), body[:len(body)-1]}, err
}

// writeTo drops an error, which the next read meets.
func (f frame) writeTo(to io.Writer) {
	head := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16([]byte{f.kind}, f.channel), uint32(len(f.body)))
	_, _ = to.Write(slices.Concat(head, f.body, []byte{frameEnd}))
}

// method is 0 for other kinds of frame.
func (f frame) method() (_ method, args []byte) {
	if f.kind != methodFrame {
		return 0, nil
	}
	return method(binary.BigEndian.Uint32(f.body)), f.body[4:]
}

// mock is a proxy that has the real broker behave as another version does by its
// source, or as a node with no majority. Set its plain fields before it is used.
type mock struct {
	sandbox *sandbox
	version string
	// timeout, unless it is 0, is the consumer_timeout of 4.3.
	timeout time.Duration
	// may, unless it is nil, is what the user has been granted.
	may *grant
	// These drop the answers that only a majority can give.
	withholdConfirms, withholdGets atomic.Bool
	// downQueue, if set, is the one queue that answers no get.
	downQueue atomic.Pointer[string]

	mu sync.Mutex
	// uncounted has, by a message's headers, the returns that 4.3 does not hold against it.
	uncounted map[string]uint64
}

// mock puts one in the sandbox's way.
func (s *sandbox) mock(version string) *mock {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(s, err)
	address, err := url.Parse(s.broker.URL)
	require.NoError(s, err)
	target := address.Host
	address.Host = listener.Addr().String()
	s.broker.URL = address.String()

	m := &mock{sandbox: s, version: version, uncounted: map[string]uint64{}}
	var conns sync.WaitGroup
	s.Cleanup(func() {
		_ = listener.Close()
		conns.Wait()
	})
	conns.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			conns.Go(func() { m.serve(client, target) })
		}
	})
	return m
}

type mockConn struct {
	*mock
	client, broker net.Conn
	channels       map[uint16]*mockChannel
	reopened       *sync.Cond
}

type mockChannel struct {
	transacted bool
	// consumer and tag are those of the latest delivery. consumer is empty once it is cancelled.
	consumer string
	tag      uint64
	unacked  map[uint64]string
	// timedOut is set once the broker has the deliveries back.
	timedOut bool
	// swallow lists the answers that are due to the mock's own calls.
	swallow []method
	// refusal replaces the broker's reason for closing the channel.
	refusal string
}

func (m *mock) serve(client net.Conn, target string) {
	defer client.Close()
	broker, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	l := &mockConn{mock: m, client: client, broker: broker, channels: map[uint16]*mockChannel{}, reopened: sync.NewCond(&m.mu)}
	var upstream sync.WaitGroup
	upstream.Go(func() {
		defer broker.Close()
		if _, err := io.CopyN(broker, client, 8); err == nil { // the protocol's header
			l.relay(client, broker, l.fromClient)
		}
	})
	l.relay(broker, client, l.fromBroker)
	_ = client.Close()
	m.mu.Lock()
	for _, ch := range l.channels {
		ch.swallow = nil
	}
	clear(l.channels)
	l.reopened.Broadcast()
	m.mu.Unlock()
	upstream.Wait()
}

func (l *mockConn) relay(from io.Reader, to io.Writer, edit func(*frame, *mockChannel) (pass bool)) {
	for {
		f, err := readFrame(from)
		if err != nil {
			return
		}
		l.mu.Lock()
		if m, _ := f.method(); m == channelOpen || l.channels[f.channel] == nil {
			l.channels[f.channel] = &mockChannel{unacked: map[uint64]string{}}
		}
		pass := edit(&f, l.channels[f.channel])
		l.mu.Unlock()
		if pass {
			f.writeTo(to)
		}
	}
}

func (l *mockConn) fromClient(f *frame, ch *mockChannel) (pass bool) {
	if m, args := f.method(); m == basicGet && l.downQueue.Load() != nil {
		name, _ := cutShortString(args[2:])
		return name != *l.downQueue.Load()
	}
	if l.version == version42 {
		return true
	}
	for len(ch.swallow) > 0 { // the broker's end of the channel is being replaced
		l.reopened.Wait()
	}
	switch m, args := f.method(); m {
	case queueDeclare, exchangeDeclare:
		l.declare(f, ch)
	case basicQos:
		if global := args[6]&1 != 0; global {
			l.sandbox.Error("4.3 denies a global prefetch")
		}
	case txSelect:
		ch.transacted = true
	case basicCancel, channelClose:
		ch.consumer = ""
	case basicAck, basicNack:
		upTo, multiple := binary.BigEndian.Uint64(args), args[8]&1 != 0
		for tag, message := range ch.unacked {
			if tag != upTo && (!multiple || tag > upTo) {
				continue
			}
			delete(ch.unacked, tag)
			if m == basicNack {
				l.uncounted[message]++
			}
		}
		return !ch.timedOut // 4.3 ignores it, with no error
	}
	return true
}

func (l *mockConn) declare(f *frame, ch *mockChannel) {
	const passive, durable, exclusive = 1, 2, 4
	m, args := f.method()
	name, rest := cutShortString(args[2:])
	kind, flags := "queue", rest[0]
	if m == exchangeDeclare {
		_, after := cutShortString(rest)
		kind, flags = "exchange", after[0]
	}
	if m == queueDeclare && flags&(passive|durable|exclusive) == 0 {
		l.sandbox.Errorf("4.3 denies queue %q, which is transient and not exclusive", name)
	}
	if flags&passive == 0 || l.may == nil {
		return
	}
	patterns := []string{l.may.Configure}
	if l.version != version430 {
		patterns = append(patterns, l.may.Write, l.may.Read)
	}
	if !regexp.MustCompile(strings.Join(patterns, "|")).MatchString(name) {
		ch.refusal = fmt.Sprintf("ACCESS_REFUSED - configure access to %s '%s' in vhost 'shop' refused for user 'user'", kind, name)
		*f = call(f.channel, m, args[:2], shortString("missing"), rest) // so that the broker closes the channel
	}
}

func (l *mockConn) fromBroker(f *frame, ch *mockChannel) (pass bool) {
	m, args := f.method()
	switch {
	case l.version == version42:
		return (m != basicAck || !l.withholdConfirms.Load()) && (m != basicGetEmpty || !l.withholdGets.Load())
	case len(ch.swallow) > 0:
		if m == ch.swallow[0] {
			ch.swallow = ch.swallow[1:]
			l.reopen(f.channel, m, ch)
		}
		return false
	case m == connectionStart:
		l.setVersion(f)
	case m == channelClose && ch.refusal != "":
		*f = closing(f.channel, 403, ch.refusal)
	case m == basicDeliver:
		ch.consumer, args = cutShortString(args)
		ch.tag = binary.BigEndian.Uint64(args)
	case f.kind == headerFrame:
		message := l.recount(f)
		if number, tag := f.channel, ch.tag; ch.consumer != "" {
			ch.unacked[tag] = message
			if l.timeout > 0 {
				time.AfterFunc(l.timeout, func() { l.expire(number, ch, tag) })
			}
		}
	}
	return true
}

func (l *mockConn) setVersion(f *frame) {
	key := append(shortString("version"), 'S')
	before, after, _ := bytes.Cut(f.body, key)
	length := binary.BigEndian.Uint32(after)
	f.body = slices.Concat(before, key, binary.BigEndian.AppendUint32(nil, uint32(len(l.version))), []byte(l.version), after[4+length:])
	tableSize := f.body[6:10]
	binary.BigEndian.PutUint32(tableSize, binary.BigEndian.Uint32(tableSize)-length+uint32(len(l.version)))
}

// recount splits the count of a quorum queue in two, as 4.3 does: x-acquired-count
// has every return, and x-delivery-count all but nacks and timeouts. It returns
// what identifies the message, which must have a header that no other has.
func (l *mockConn) recount(f *frame) (message string) {
	const hasContentType, hasEncoding, hasHeaders = 1 << 15, 1 << 14, 1 << 13
	flags, rest := binary.BigEndian.Uint16(f.body[12:]), f.body[14:]
	for _, flag := range []uint16{hasContentType, hasEncoding} {
		if flags&flag != 0 {
			_, rest = cutShortString(rest)
		}
	}
	if flags&hasHeaders == 0 {
		return ""
	}
	start, end := len(f.body)-len(rest), 4+binary.BigEndian.Uint32(rest)
	entry := func(name string) []byte { return append(shortString(name), 'l') }
	before, after, counted := bytes.Cut(rest[4:end], entry("x-delivery-count"))
	if !counted {
		return string(before)
	}
	returns, table := binary.BigEndian.Uint64(after), slices.Concat(before, after[8:])
	message = string(table)
	if returns > 0 {
		table = binary.BigEndian.AppendUint64(append(table, entry("x-acquired-count")...), returns)
	}
	if returns > l.uncounted[message] {
		table = binary.BigEndian.AppendUint64(append(table, entry("x-delivery-count")...), returns-l.uncounted[message])
	}
	f.body = slices.Concat(f.body[:start], binary.BigEndian.AppendUint32(nil, uint32(len(table))), table, rest[end:])
	return message
}

// expire does what 4.3 does at a consumer_timeout: it takes the deliveries back,
// cancels the consumer, and leaves the channel open.
func (l *mockConn) expire(number uint16, ch *mockChannel, tag uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, held := ch.unacked[tag]; !held || ch.consumer == "" || l.channels[number] != ch {
		return
	}
	for _, message := range ch.unacked {
		l.uncounted[message]++
	}
	clear(ch.unacked)
	ch.timedOut, ch.swallow = true, []method{channelCloseOK, channelOpenOK}
	if ch.transacted {
		ch.swallow = append(ch.swallow, txSelectOK)
	}
	closing(number, 200, "").writeTo(l.broker)
}

// reopen takes the next step in replacing the broker's end of a channel.
func (l *mockConn) reopen(number uint16, answered method, ch *mockChannel) {
	const noWait = 1
	switch {
	case answered == channelCloseOK:
		call(number, channelOpen, shortString("")).writeTo(l.broker)
	case len(ch.swallow) > 0:
		call(number, txSelect).writeTo(l.broker)
	default:
		call(number, basicCancel, shortString(ch.consumer), []byte{noWait}).writeTo(l.client)
		ch.consumer = ""
		l.reopened.Broadcast()
	}
}
