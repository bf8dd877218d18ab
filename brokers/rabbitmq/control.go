package rabbitmq

import (
	"context"
	"fmt"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/conn"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/topology"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/wait"
)

var (
	_ driver.Controller   = (*broker)(nil)
	_ driver.WaitBrowser  = (*broker)(nil)
	_ driver.PauseChecker = (*broker)(nil)
	_ driver.Pausable     = (*stream)(nil)
)

func (b *broker) ReadNotes(ctx context.Context, route driver.Route) (driver.Notes, error) {
	return b.notes.Read(ctx, route)
}

func (b *broker) WriteNotes(ctx context.Context, route driver.Route, notes map[string][]byte) error {
	return b.notes.Write(ctx, route, notes)
}

func (b *broker) BrowseWaiting(ctx context.Context, route driver.Route, _ deadletter.Access) (driver.Cursor, error) {
	return b.scanner.OpenWaiting(ctx, route)
}

// CheckPause goes by the management API, since AMQP does not show a queue's settings. To the broker, a paused queue is unused.
func (b *broker) CheckPause(ctx context.Context, route driver.Route, length time.Duration) error {
	api := b.management.Open(b.endpoint.URI.Vhost)
	defer api.Close()
	queue := api.QueueNow(ctx, route.Queue)
	if queue == nil {
		return nil
	}
	expires := queue.Limit("expires", 0)
	if life := time.Duration(expires.Value) * time.Millisecond; expires.IsSet() && life <= length+time.Minute {
		return fmt.Errorf("the broker deletes queue %q, with its messages, after %v with no consumer: pause for less, or remove that as mulligan doctor shows", route.Queue, life)
	}
	return nil
}

// provisionNotes never fails a consumer, which can do without them.
func (b *broker) provisionNotes(c *conn.Conn) {
	if !b.provision {
		return
	}
	if _, err := topology.Provision(c, topology.ControlSpecs(b.endpoint)); err != nil {
		b.warnedOfNotes.Do(func() {
			b.log.Warn("cannot create the stream for control notes, which pause and retry-now need", "error", conn.NamePermission(err))
		})
	}
}

// Pause gives back what is prefetched, since consumer_timeout would take it.
func (s *stream) Pause(paused bool) {
	s.paused.Store(paused)
	wait.Signal(s.pauseChanged)
}

// followPause leaves the resuming to the next receiver that finds the inbox drained.
func (s *session) followPause() error {
	if !s.stream.paused.Load() {
		wait.Signal(s.inbox.filled)
		return nil
	}
	if err := s.cancel(); err != nil {
		return err
	}
	return s.release(s.takeIdle())
}
