package rabbitmq_test

import (
	"flag"
	"net/http"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/rabbitmq"
)

var update = flag.Bool("update", false, "rewrite testdata/definitions.json")

func template(t *testing.T, broker brokers.BrokerConfig, consumers map[string]brokers.ConsumerConfig) string {
	cfg := brokers.Config{Brokers: map[string]brokers.BrokerConfig{"main": broker}, Consumers: consumers}
	text, err := brokers.Template(cfg, "main", "rabbitmq", rabbitmq.Driver())
	require.NoError(t, err)
	return string(text)
}

func TestTemplateIsTheGoldenFile(t *testing.T) {
	const path = "testdata/definitions.json"
	once := brokers.RetryConfig{MaxAttempts: new(1)}
	text := template(t, brokers.BrokerConfig{URL: "amqp://user:hunter2@" + silentAddress(t) + "/shop"}, map[string]brokers.ConsumerConfig{
		"billing": {Topic: topic},
		"audit":   {Topic: deadLetters, Retry: once},
	})
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	}
	golden, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, string(golden), text)
	assert.NotContains(t, text, "hunter2")
}

func TestImportedTemplateServesAConsumer(t *testing.T) {
	t.Parallel()
	for name, exchange := range map[string]*string{"fanout": nil, "built in": new("amq.topic")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := managedSite(t)
			s.broker.Provision, s.broker.Exchange = false, exchange
			manage(t, http.MethodPost, "/definitions"+s.address().Path, template(t, s.broker, map[string]brokers.ConsumerConfig{"billing": s.consumer}))

			s.serve(decline)
			require.NoError(t, s.publisher().Publish(topic, order("1")))
			s.await("the letter", func() bool { return s.inspect(deadLetters).Messages == 1 })
			letters, _ := s.list(s.store())
			require.Len(t, letters, 1)
			assert.Equal(t, 3, letters[0].Attempts)
			assert.NotContains(t, s.log.String(), "doing without")
			assert.Empty(t, s.troubles())
		})
	}
}
