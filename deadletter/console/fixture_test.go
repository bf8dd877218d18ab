package console_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/net/html"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/brokertest"
	"github.com/mulligan/mulligan/brokers/kafka"
	"github.com/mulligan/mulligan/brokers/memory"
	"github.com/mulligan/mulligan/brokers/rabbitmq"
	"github.com/mulligan/mulligan/brokers/sqs"
	"github.com/mulligan/mulligan/deadletter"
	public "github.com/mulligan/mulligan/deadletter/archive"
	"github.com/mulligan/mulligan/deadletter/console"
	"github.com/mulligan/mulligan/internal/archive"
	"github.com/mulligan/mulligan/internal/testbrokers/awsfront"
)

func TestMain(m *testing.M) {
	awsfront.SetEnv()
	// Sarama's metrics start one ticker for the process, which nothing can stop.
	ticker := goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick")
	goleak.VerifyTestMain(m, append(brokertest.LeakOptions(), ticker)...)
}

const (
	patience, poll = time.Minute, 20 * time.Millisecond

	inMemory = `
brokers:
  main: {url: "memory://"}
consumers:
  billing: {topic: orders}
  emails: {topic: signups}
  search-index: {topic: products}
  shipping: {topic: orders}
`
)

var quiet = slog.New(slog.DiscardHandler)

// fixture is a console that is mounted under a prefix, and the service behind it.
type fixture struct {
	*testing.T
	client  *brokers.Client
	archive *archive.Archive
	handler *console.Handler
	server  *httptest.Server
	// consumer is the one that the test is about.
	consumer string
	// fixed ends the timeouts of [fixture.leaveWaiting].
	fixed atomic.Bool

	mu       sync.Mutex
	received []string
}

// newFixture returns a fixture that listens on loopback, as a browser needs.
func newFixture(t *testing.T, config string, archived bool, opts ...console.Option) *fixture {
	return startFixture(t, httptest.NewServer, config, archived, opts...)
}

// newVirtualFixture returns a fixture for a test under [onVirtualClock].
func newVirtualFixture(t *testing.T, archived bool, opts ...console.Option) *fixture {
	return startFixture(t, newPipeServer, inMemory, archived, opts...)
}

func startFixture(t *testing.T, newServer func(http.Handler) *httptest.Server, config string, archived bool, opts ...console.Option) *fixture {
	cfg, err := brokers.ParseConfig("mulligan.yaml", []byte(config))
	require.NoError(t, err)
	s := &fixture{T: t, consumer: "billing"}
	s.client, err = brokers.Open(t.Context(), cfg, memory.Driver(), kafka.Driver(), rabbitmq.Driver(), sqs.Driver(),
		brokers.WithLogger(quiet), brokers.WithLazyConnect(), brokers.WithVersion("v1.8.2"))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.client.Close()) })
	if archived {
		s.archive, err = archive.Open(t.Context(), "sqlite://"+filepath.Join(t.TempDir(), "letters.db"))
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, s.archive.Close()) })
		opts = append(opts, console.WithArchive((*public.Archive)(s.archive)))
	}
	s.handler = console.New(s.client, append(opts, console.WithLogger(quiet))...)
	s.server = newServer(http.StripPrefix("/ops/dead", s.handler))
	t.Cleanup(func() {
		s.server.Close()
		require.NoError(t, s.handler.Close())
	})
	return s
}

// onBothBackends runs test with and without an archive, on a console that allows changes.
func onBothBackends(t *testing.T, test func(*fixture)) {
	t.Parallel()
	for name, archived := range map[string]bool{"archive": true, "scan": false} {
		t.Run(name, func(t *testing.T) {
			onVirtualClock(t, func(t *testing.T) { test(newVirtualFixture(t, archived, console.AllowChanges())) })
		})
	}
}

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func letter(id, failure, payload string) deadletter.Letter {
	return deadletter.Letter{
		Record: deadletter.Record{
			Version: deadletter.RecordVersion, ID: id, Topic: "orders", Consumer: "billing", Reason: deadletter.ReasonExhausted,
			Error: failure, Attempts: 1, FailedAt: noon, History: []deadletter.Failure{{Attempt: 1, At: noon, Error: failure}},
		},
		Message: deadletter.Message{Key: []byte("key-" + id), Payload: []byte(payload)},
	}
}

// series returns letters whose ids and payloads are name-0, name-1 and so on.
func series(name string, count int) (letters []deadletter.Letter) {
	for i := range count {
		id := fmt.Sprint(name, "-", i)
		letters = append(letters, letter(id, fmt.Sprint(name, " for order ", i), id))
	}
	return letters
}

func (s *fixture) queue() *brokers.DeadLetterQueue {
	queue, err := s.client.DeadLetters(s.consumer)
	require.NoError(s, err)
	return queue
}

// store is where the console looks.
func (s *fixture) store() deadletter.Store {
	if s.archive != nil {
		return s.archive.StoreOf(s.queue())
	}
	return s.queue()
}

func (s *fixture) add(letters ...deadletter.Letter) {
	require.NoError(s, s.store().Add(s.Context(), letters))
}

func (s *fixture) left() (ids []string) {
	_, err := deadletter.Walk(s.Context(), s.store(), deadletter.Filter{}, func(letter deadletter.Letter) error {
		ids = append(ids, letter.ID)
		return nil
	})
	require.NoError(s, err)
	return ids
}

// consume starts the consumer, which handles every message or none.
func (s *fixture) consume(topic string, succeed bool) {
	sub, err := s.client.Subscriber(s.consumer)
	require.NoError(s, err)
	msgs, err := sub.Subscribe(context.Background(), topic)
	require.NoError(s, err)
	var worker sync.WaitGroup
	worker.Go(func() {
		for msg := range msgs {
			s.mu.Lock()
			s.received = append(s.received, string(msg.Payload))
			s.mu.Unlock()
			if succeed {
				msg.Ack()
			} else {
				msg.Nack()
			}
		}
	})
	s.Cleanup(func() {
		require.NoError(s, sub.Close())
		worker.Wait()
	})
}

func (s *fixture) requireReceived(payloads ...string) {
	s.Helper()
	require.Eventually(s, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return len(s.received) >= len(payloads)
	}, patience, poll)
	s.mu.Lock()
	defer s.mu.Unlock()
	require.ElementsMatch(s, payloads, s.received)
}

func (s *fixture) url(path string) string { return s.server.URL + "/ops/dead/" + path }

// page is a reply, as a browser without JavaScript has it.
type page struct {
	fixture *fixture
	*http.Response
	body string
	root *html.Node
}

func (s *fixture) do(method, address string, form url.Values, header ...string) page {
	s.Helper()
	request, err := http.NewRequestWithContext(s.Context(), method, address, strings.NewReader(form.Encode()))
	require.NoError(s, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	request.Host = request.Header.Get("Host")
	reply, err := s.server.Client().Do(request)
	require.NoError(s, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	require.NoError(s, err)
	root, err := html.Parse(strings.NewReader(string(body)))
	require.NoError(s, err)
	return page{s, reply, string(body), root}
}

func (s *fixture) get(path string) page { return s.do(http.MethodGet, s.url(path), nil) }

func textOf(node *html.Node) string {
	var text strings.Builder
	for part := range node.Descendants() {
		if part.Type == html.TextNode {
			text.WriteString(part.Data)
		}
	}
	return text.String()
}

func attribute(node *html.Node, name string) (string, bool) {
	for _, a := range node.Attr {
		if a.Key == name {
			return a.Val, true
		}
	}
	return "", false
}

func (p page) text() string { return strings.Join(strings.Fields(textOf(p.root)), " ") }

func (p page) all(tag string) (nodes []*html.Node) {
	for node := range p.root.Descendants() {
		if node.Type == html.ElementNode && node.Data == tag {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

func (p page) address(node *html.Node, name string) string {
	relative, _ := attribute(node, name)
	address, err := p.Request.URL.Parse(relative)
	require.NoError(p.fixture, err)
	return address.String()
}

// follow opens the first link whose text starts with label.
func (p page) follow(label string) page {
	p.fixture.Helper()
	for _, link := range p.all("a") {
		if strings.HasPrefix(textOf(link), label) {
			return p.fixture.do(http.MethodGet, p.address(link, "href"), nil)
		}
	}
	require.FailNow(p.fixture, "no link "+label, p.text())
	return page{}
}

// press submits the form of the button whose text starts with label. changes replace fields.
func (p page) press(label string, changes url.Values) page {
	p.fixture.Helper()
	for _, button := range p.all("button") {
		for form := range button.Ancestors() {
			if form.Data != "form" || !strings.HasPrefix(textOf(button), label) {
				continue
			}
			fields, address := fieldsOf(form), p.address(form, "action")
			for name, values := range changes {
				fields[name] = values
			}
			if _, own := attribute(button, "formaction"); own {
				address = p.address(button, "formaction")
			}
			if method, _ := attribute(form, "method"); method == "post" {
				return p.fixture.do(http.MethodPost, address, fields)
			}
			return p.fixture.do(http.MethodGet, address+"?"+fields.Encode(), nil)
		}
	}
	require.FailNow(p.fixture, "no button "+label, p.text())
	return page{}
}

// ticks returns the fields that ticking the letters with these ids adds to a list's form.
func (p page) ticks(ids ...string) url.Values {
	fields := url.Values{}
	for _, id := range ids {
		for _, input := range p.all("input") {
			if label, _ := attribute(input, "aria-label"); label == "Select letter "+id {
				name, _ := attribute(input, "name")
				value, _ := attribute(input, "value")
				fields.Add(name, value)
			}
		}
	}
	require.Len(p.fixture, fields, len(ids))
	return fields
}

func fieldsOf(form *html.Node) url.Values {
	fields := url.Values{}
	for node := range form.Descendants() {
		name, named := attribute(node, "name")
		value, _ := attribute(node, "value")
		kind, _ := attribute(node, "type")
		if _, checked := attribute(node, "checked"); !named || kind == "checkbox" && !checked {
			continue
		}
		if node.Data == "textarea" {
			value = strings.ReplaceAll(textOf(node), "\n", "\r\n")
		}
		fields.Add(name, value)
	}
	return fields
}

// await reloads the page until its text is as wanted.
func (p page) await(wanted func(text string) bool) page {
	p.fixture.Helper()
	for deadline := time.Now().Add(patience); !wanted(p.text()); time.Sleep(poll) {
		require.True(p.fixture, time.Now().Before(deadline), p.text())
		p = p.fixture.do(http.MethodGet, p.Request.URL.String(), nil)
	}
	return p
}

func saying(words string) func(string) bool {
	return func(text string) bool { return strings.Contains(text, words) }
}

// ended waits on a run's page for its outcome.
func (p page) ended() page {
	p.fixture.Helper()
	require.Equal(p.fixture, "/ops/dead/run", p.Request.URL.Path, p.text())
	return p.await(func(text string) bool { return !strings.Contains(text, " Stop Back to") })
}
