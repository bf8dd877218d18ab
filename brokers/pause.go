package brokers

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/control"
)

// Pause is an operator's order that no process of a consumer begin an attempt.
type Pause = driver.Pause

// LongestPause bounds one pause. Pause again to go on.
const LongestPause = driver.NoteLifetime

// Pause stops the named consumer in every process, from a few seconds after it returns
// until length has passed or [Client.Resume] is called. Running calls finish, and no
// attempt is spent. It replaces any earlier pause, and keeps its Since.
func (c *Client) Pause(ctx context.Context, consumer string, length time.Duration, by, reason string) (Pause, error) {
	if length <= 0 || length > LongestPause {
		return Pause{}, fmt.Errorf("a pause of %v is out of range: use more than 0s, and at most 30 days", length)
	}
	now := time.Now().UTC().Truncate(time.Millisecond)
	pause := Pause{Since: now, Until: now.Add(length), By: by, Reason: reason}
	earlier, err := c.Paused(ctx, consumer)
	if earlier != nil {
		pause.Since = earlier.Since
	}
	if err == nil {
		err = c.writePause(ctx, c.consumers[consumer], pause)
	}
	if err != nil {
		return Pause{}, fmt.Errorf("pause consumer %s: %w", consumer, err)
	}
	return pause, nil
}

func (c *Client) writePause(ctx context.Context, cons *consumer, pause Pause) error {
	notes, err := control.ToPause(pause)
	if err != nil {
		return err
	}
	for _, part := range cons.withOld() {
		if checker, ok := part.broker.Broker.(driver.PauseChecker); ok {
			err := c.call(ctx, func(ctx context.Context) error {
				return checker.CheckPause(ctx, part.route, pause.Until.Sub(pause.Since))
			})
			if err != nil {
				return err
			}
		}
	}
	return c.writeNotes(ctx, cons.route.Consumer, notes)
}

// Resume ends the named consumer's pause, if it has one.
func (c *Client) Resume(ctx context.Context, consumer string) error {
	if err := c.writeNotes(ctx, consumer, control.ToResume()); err != nil {
		return fmt.Errorf("resume consumer %s: %w", consumer, err)
	}
	return nil
}

// Paused returns the named consumer's pause, or nil if it has none.
func (c *Client) Paused(ctx context.Context, consumer string) (*Pause, error) {
	cons, err := c.consumer(consumer)
	if err != nil {
		return nil, err
	}
	notes, err := c.readNotes(ctx, cons)
	if errors.Is(err, driver.ErrNoNotes) {
		return nil, nil //nolint:nilnil // with no place for a pause, there is none
	}
	orders, _ := control.Parse(notes.Values, time.Now())
	return orders.Pause, err
}

func (b *broker) controller() (driver.Controller, error) {
	controller, ok := b.Broker.(driver.Controller)
	if !ok {
		return nil, fmt.Errorf("%w: the driver of broker %s keeps none", driver.ErrNoNotes, b.name)
	}
	return controller, nil
}

func (c *Client) readNotes(ctx context.Context, cons *consumer) (notes driver.Notes, err error) {
	controller, err := cons.broker.controller()
	if err != nil {
		return driver.Notes{}, err
	}
	err = c.call(ctx, func(ctx context.Context) error {
		notes, err = controller.ReadNotes(ctx, cons.route)
		return err
	})
	return notes, err
}

func (c *Client) writeNotes(ctx context.Context, consumer string, notes map[string][]byte) error {
	cons, err := c.consumer(consumer)
	if err != nil {
		return err
	}
	controller, err := cons.broker.controller()
	if err != nil {
		return err
	}
	if err := c.deadLettersOf(cons).provision(ctx); err != nil {
		return err
	}
	return c.call(ctx, func(ctx context.Context) error { return controller.WriteNotes(ctx, cons.route, notes) })
}

// newWatcher is for one handler. The notes of its own broker also govern one that it drains.
func (c *Client) newWatcher(cons *consumer) *control.Watcher {
	read := func(ctx context.Context) (driver.Notes, error) { return c.readNotes(ctx, cons) }
	if _, err := cons.broker.controller(); err != nil {
		read = func(context.Context) (driver.Notes, error) { return driver.Notes{Poll: driver.NoteLifetime}, nil }
	}
	return control.NewWatcher(read, c.logger.With("consumer", cons.route.Consumer, "topic", cons.route.Topic))
}
