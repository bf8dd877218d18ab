// Package notes keeps control notes in a stream, which every process can read without
// taking anything from another. It does not know what a note says.
package notes

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/conn"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/publish"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/topology"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/wire"
	"github.com/mulligan/mulligan/internal/wait"
)

const (
	// AMQP does not say where a stream ends. A reader has caught up after so many silences in a row, each
	// followed by a call on its channel, whose answer comes behind whatever a slow broker has sent.
	quiet, silences = 35 * time.Millisecond, 3
	// echoWait is how long a write waits to be read back.
	echoWait = 2 * time.Second
	// countWait is how long the stream's leader has to count its messages.
	countWait = time.Second
	prefetch  = 1000
)

// entry is one message of the stream, and a stored format.
type entry struct {
	Version int `json:"v"`
	// Consumer is its [driver.Route.Base].
	Consumer string            `json:"consumer"`
	Notes    map[string][]byte `json:"notes"`
}

// Stream is one broker's notes. It connects when it is first read, and then follows them.
type Stream struct {
	endpoint  *conn.Endpoint
	publisher *publish.Publisher
	log       *slog.Logger

	// opening is held to replace current.
	opening chan struct{}
	current *reader
}

// New does no I/O.
func New(endpoint *conn.Endpoint, publisher *publish.Publisher, log *slog.Logger) *Stream {
	return &Stream{endpoint: endpoint, publisher: publisher, log: log, opening: make(chan struct{}, 1)}
}

// Read is [driver.Controller.ReadNotes].
func (s *Stream) Read(ctx context.Context, route driver.Route) (driver.Notes, error) {
	r, err := s.reader(ctx)
	if err != nil {
		return driver.Notes{}, explain(err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return driver.Notes{Values: maps.Clone(r.notes[route.Base]), Changed: r.changed}, nil
}

// Write is [driver.Controller.WriteNotes].
func (s *Stream) Write(ctx context.Context, route driver.Route, notes map[string][]byte) error {
	before, err := s.Read(ctx, route)
	if err != nil {
		return err
	}
	body, err := json.Marshal(entry{1, route.Base, notes})
	if err != nil {
		return err
	}
	msg := amqp.Publishing{DeliveryMode: amqp.Persistent, ContentType: "application/json", Body: body}
	if err := s.publisher.PublishThroughFailover(ctx, publish.Batch{To: wire.QueueAddress(topology.ControlQueue), Msgs: []amqp.Publishing{msg}}); err != nil {
		return explain(err)
	}
	wait.SleepUnless(ctx, echoWait, before.Changed)
	return nil
}

func explain(err error) error {
	switch {
	case conn.IsNotFound(err):
		return fmt.Errorf("%w: %w", driver.ErrNoNotes, driver.Missing(fmt.Sprintf("stream %q", topology.ControlQueue)))
	case conn.IsDenied(err):
		return fmt.Errorf("%w: %w", driver.ErrNotesDenied, err)
	default:
		return err
	}
}

// Close comes after every other call has returned.
func (s *Stream) Close() {
	if s.current != nil {
		s.current.close()
	}
}

func (s *Stream) reader(ctx context.Context) (*reader, error) {
	if !s.endpoint.HasStreams() {
		return nil, fmt.Errorf("%w: they need a stream, and Amazon MQ has none", driver.ErrNoNotes)
	}
	select {
	case s.opening <- struct{}{}:
		defer func() { <-s.opening }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if s.current != nil && !wait.IsClosed(s.current.ended) {
		return s.current, nil
	}
	s.Close()
	s.current = nil
	c, err := s.endpoint.Dial(ctx, conn.ForNotes)
	if err != nil {
		return nil, err
	}
	r := &reader{conn: c, log: s.log, notes: map[string]map[string][]byte{}, changed: make(chan struct{}), ended: make(chan struct{})}
	if err := c.Within(ctx, r.catchUp); err != nil {
		c.Close()
		return nil, err
	}
	go r.follow()
	s.current = r
	return r, nil
}

// reader is one connection's reading of the stream, from its start.
type reader struct {
	conn     *conn.Conn
	log      *slog.Logger
	incoming <-chan amqp.Delivery
	ended    chan struct{}
	warned   sync.Once

	mu sync.Mutex
	// notes is by consumer, and then by name.
	notes map[string]map[string][]byte
	// changed stays closed once the reader has ended.
	changed chan struct{}
}

func (r *reader) catchUp() error {
	patience := quiet
	if r.isKnownToHoldNotes() {
		patience = echoWait
	}
	channel, err := r.conn.Channel()
	if err != nil {
		return err
	}
	if err := channel.Qos(prefetch, 0, false); err != nil {
		return err
	}
	if r.incoming, err = channel.Consume(topology.ControlQueue, "", false, false, false, false, amqp.Table{"x-stream-offset": "first"}); err != nil {
		return err
	}
	for silent := 0; silent < silences; patience = quiet {
		select {
		case d, ok := <-r.incoming:
			if !ok {
				return conn.ErrCancelled
			}
			r.apply(&d)
			silent = 0
		case <-time.After(patience):
			if err := channel.Qos(prefetch, 0, false); err != nil {
				return err
			}
			silent++
		}
	}
	return nil
}

// isKnownToHoldNotes tells only that there is something to wait for. The broker's count is seconds old,
// not every user may ask for it, and it does not come while the stream's leader is frozen.
func (r *reader) isKnownToHoldNotes() bool {
	count := make(chan int, 1)
	go func() {
		_ = r.conn.OnChannel(func(channel *amqp.Channel) error {
			state, err := conn.PassiveDeclare(channel, topology.ControlQueue)
			count <- state.Messages
			return err
		})
	}()
	select {
	case messages := <-count:
		return messages > 0
	case <-time.After(countWait):
		return false
	}
}

func (r *reader) follow() {
	for d := range r.incoming {
		r.apply(&d)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.ended)
	close(r.changed)
}

func (r *reader) apply(d *amqp.Delivery) {
	_ = d.Ack(false) // if it fails, the deliveries end
	var e entry
	if len(d.Body) > 4*driver.NotesSize || json.Unmarshal(d.Body, &e) != nil || e.Version != 1 || e.Consumer == "" {
		r.warned.Do(func() {
			r.log.Warn("ignoring a control note, and any more like it", "queue", topology.ControlQueue, "cause", "it is damaged, or of another version")
		})
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	notes := r.notes[e.Consumer]
	if notes == nil {
		notes = map[string][]byte{}
		r.notes[e.Consumer] = notes
	}
	maps.Copy(notes, e.Notes)
	maps.DeleteFunc(notes, func(_ string, value []byte) bool { return value == nil })
	close(r.changed)
	r.changed = make(chan struct{})
}

func (r *reader) close() {
	r.conn.Close()
	<-r.ended
}
