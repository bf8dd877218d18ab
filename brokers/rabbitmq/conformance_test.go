package rabbitmq_test

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers/brokertest"
	"github.com/mulligan/mulligan/brokers/rabbitmq"
	"github.com/mulligan/mulligan/internal/testbrokers"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	brokertest.Run(t, brokertest.Target{
		Window:        1200,
		MaxPayload:    maxPayload(t),
		RefusesStrict: true,
		Setup: func(t *testing.T) brokertest.Fixture {
			s := newSandbox(t)
			return brokertest.Fixture{
				Driver:      rabbitmq.Driver(),
				Broker:      s.broker,
				PublishBare: func(topic, payload string) { s.publishRaw(topic, "", amqp.Publishing{Body: []byte(payload)}) },
				CreateQueue: func(name string) { s.declareQueue(name, amqp.Table{"x-queue-type": "quorum"}) },
				DeleteQueue: s.deleteQueue,
				SetReachable: func(reachable bool) {
					s.proxy.Refuse(!reachable)
					if !reachable {
						s.proxy.Cut()
					}
				},
			}
		},
	})
}

// maxPayload is the server's default max_message_size.
func maxPayload(t *testing.T) int {
	if isVersion3(t) {
		return 128 << 20
	}
	return 16 << 20
}

func isVersion3(t testing.TB) bool {
	conn, err := amqp.Dial(testbrokers.RabbitMQ(t))
	require.NoError(t, err)
	defer conn.Close()
	version, _ := conn.Properties["version"].(string)
	return strings.HasPrefix(version, "3.")
}
