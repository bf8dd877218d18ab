package scan

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/conn"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/topology"
)

// Listen starts to read a receipt queue.
func (s *Scanner) Listen(ctx context.Context, queue string) (driver.Listener, error) {
	c, err := s.endpoint.Dial(ctx, "receipts")
	if err != nil {
		return nil, err
	}
	l := &listener{conn: c}
	if err := c.Within(ctx, func() error { return l.open(queue) }); err != nil {
		c.Close()
		return nil, err
	}
	return l, nil
}

type listener struct {
	conn     *conn.Conn
	incoming <-chan amqp.Delivery
}

func (l *listener) open(queue string) error {
	if err := topology.RequireQueue(l.conn, queue); err != nil {
		return err
	}
	// A queue of its own keeps one redrive from taking another's receipts. With
	// no exchange, or no permission to make one, the shared queue has to serve.
	own, err := l.bindPrivateQueue(queue)
	if err == nil {
		queue = own
	}
	channel, err := l.conn.Channel()
	if err != nil {
		return err
	}
	if l.incoming, err = channel.Consume(queue, "", true, false, false, false, nil); err != nil {
		return fmt.Errorf("read queue %q: %w", queue, err)
	}
	return nil
}

// bindPrivateQueue binds a queue, which ends with the connection, to exchange.
func (l *listener) bindPrivateQueue(exchange string) (string, error) {
	queue := fmt.Sprintf("%.240s-%.12s", exchange, rand.Text())
	if problem := topology.NameProblem(queue); problem != "" {
		return "", errors.New(problem)
	}
	return queue, l.conn.OnChannel(func(channel *amqp.Channel) error {
		if _, err := channel.QueueDeclare(queue, false, true, true, false, amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeClassic}); err != nil {
			return err
		}
		return channel.QueueBind(queue, "", exchange, false, nil)
	})
}

func (l *listener) Next(ctx context.Context) ([][]byte, error) {
	select {
	case d, ok := <-l.incoming:
		if !ok {
			return nil, errors.New("the connection to the broker was lost, or the receipt queue was deleted")
		}
		return [][]byte{d.Body}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *listener) Close() error {
	l.conn.Close()
	return nil
}
